"""Python's idea of the probes' structures, against the BTF in the compiled objects."""

import ctypes
import json
import struct
import subprocess

import pytest

from onlooker.bundle import events, layout
from onlooker.recorder import guardian
from onlooker.recorder.kernel import libbpf, probes, syscalls
from onlooker.recorder.tls.uprobes import Function
from tests.support import need_program


class Btf:
    def __init__(self, path):
        need_program("bpftool")
        dump = subprocess.check_output(["bpftool", "-j", "btf", "dump", "file", path])
        self.types = {entry["id"]: entry for entry in json.loads(dump)["types"]}

    def named(self, kind, name):
        return next(t for t in self.types.values() if (t["kind"], t["name"]) == (kind, name))

    def plain(self, number):
        entry = self.types[number]
        return self.plain(entry["type_id"]) if entry["kind"] in ("TYPEDEF", "CONST") else entry

    def size(self, number):
        entry = self.plain(number)
        return entry.get("size") or entry["nr_elems"] * self.size(entry["type_id"])

    def fields(self, name):
        """Name, offset, size and signedness, with a record's header spread out."""
        found = []
        for member in self.named("STRUCT", name)["members"]:
            signed = self.plain(member["type_id"]).get("encoding") == "SIGNED"
            field = (
                member["name"],
                member["bits_offset"] // 8,
                self.size(member["type_id"]),
                signed,
            )
            found += self.fields("header") if member["name"] == "header" else [field]
        return found

    def enum(self, name):
        values = self.named("ENUM", name)["values"]
        return {value["name"].partition("_")[2]: value["val"] for value in values}


@pytest.fixture(scope="module", params=["x86_64", "aarch64"])
def btf(request):
    return Btf(libbpf.object_path(request.param))


@pytest.mark.parametrize("record", layout.RECORDS)
def test_records(btf, record):
    ours, offset = [], 0
    for name, form in layout.RECORDS[record]:
        ours.append((name, offset, struct.calcsize("<" + form), form in "qi"))
        offset += ours[-1][2]
    assert ours == btf.fields(record)
    assert offset == btf.named("STRUCT", record)["size"]


def test_events_have_their_records_fields():
    shapes = (
        events.Task,
        events.Exec,
        events.Open,
        events.Transfer,
        events.Copy,
        events.Socket,
        events.Name,
        events.RouteEvent,
    )
    assert [shape._fields[:-2] for shape in shapes] == [
        tuple(name for name, _ in fields) for fields in layout.RECORDS.values()
    ]


@pytest.mark.parametrize(
    "ours",
    [
        layout.Kind,
        layout.Flag,
        layout.Route,
        syscalls.Handler,
        syscalls.Form,
        syscalls.Role,
        Function,
    ],
)
def test_enumerations(btf, ours):
    theirs = btf.enum(ours.__name__.lower())
    theirs.pop("", None)  # the count at the end
    assert {member.name: member.value for member in ours} == theirs


def test_shared_state(btf):
    state = probes.RunState
    ours = [
        (name, getattr(state, name).offset, ctypes.sizeof(form), False)
        for name, form in state._fields_
    ]
    assert ours == btf.fields("run")
    sizes = [btf.named("STRUCT", name)["size"] for name in ("call", "turn", "process", "prefix")]
    assert sizes == [
        probes.CALL_SIZE,
        guardian.TURN_SIZE,
        probes.PROCESS.size,
        8 + probes.PREFIX_SIZE,
    ]


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_no_two_calls_share_a_number(machine):
    numbers = [number for number, _ in syscalls.table(machine)]
    assert len(numbers) == len(set(numbers)) > 60
