"""Holding what a user wrote to a declared type, with the file, line and field of each mistake.

msgspec checks the values and makes the JSON Schemas. Mappings and lists are walked here, since
its own errors know no lines, name no key of a mapping, and speak of Python's types.
"""

import contextlib
import difflib
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, get_args, get_origin

import msgspec

from onlooker.errors import OnlookerError
from onlooker.yaml_loader import FilePlace, YamlMapping

T = TypeVar("T")

_OR_TYPE = "orType"
"""Marks a type that a field's `read` takes too. msgspec would write over `type` itself."""
_NUMBERS = (bool, int, float)
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    str: "text; put it in quotes",
    list: "a list of texts",
    dict: "a mapping",
}


class InputModel(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    """A mapping with fixed keys. A key with no value counts as absent, but for a number or flag."""

    noun: ClassVar[str] = ""
    """What messages call it, if not by its key."""
    advice: ClassVar[str] = ""
    """For an unknown key that is like none of its own."""
    as_written: ClassVar[YamlMapping] = YamlMapping({}, FilePlace(""))
    """Each instance that was read has its own."""

    def validate(self) -> None:
        """Raises a `fault` if its values, each sound alone, do not go together."""

    def place_of(self, *keys: object) -> FilePlace:
        """Of a key, or of one within that."""
        found, place = self.as_written, self.as_written.place
        for key in keys:
            if isinstance(found, YamlMapping) and key in found:
                found, place = found[key], found.places.get(key, place)
        return place

    def fault(self, key: str, cause: str) -> OnlookerError:
        return self.place_of(key).fault(cause)

    @contextlib.contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except OnlookerError as error:
            raise self.fault(key, str(error)) from None


def must_be(words: str, read: Callable[[Any], object] | None = None, **limits: Any) -> msgspec.Meta:
    """For `Annotated`. `words` end the sentence "`key` must be". `read` turns what was written
    into the type; it may refuse by giving None, or by raising. `limits` are those of `Meta`.
    """
    return msgspec.Meta(extra={"words": words, "read": read}, **limits)


def whole(least: int, most: int | None = None, read: Any = None) -> msgspec.Meta:
    end = "up" if most is None else f"to {most:,}"
    return must_be(f"a whole number from {least} {end}", read, ge=least, le=most)


def one_of(choices: Collection[str]) -> msgspec.Meta:
    """In any letter case."""

    def read(value: object) -> str | None:
        return name if isinstance(value, str) and (name := value.lower()) in choices else None

    extra = {"words": f"one of {', '.join(choices)}", "read": read, "choices": choices}
    return msgspec.Meta(extra=extra, extra_json_schema={"enum": list(choices)})


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_text(value: object) -> object:
    """YAML takes a bare `true` for no text."""
    value = str(value).lower() if isinstance(value, bool) else value
    return value.strip() if isinstance(value, str) else value


Text = Annotated[str, must_be(_WORDS[str], as_text, extra_json_schema={_OR_TYPE: "boolean"})]
OneOrMore = must_be(
    "a list of texts; put each in quotes", as_list, extra_json_schema={_OR_TYPE: "string"}
)
Texts = Annotated[list[Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]], OneOrMore]


def suggestion(name: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name)[:80].lower(), list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def json_schemas(shapes: Iterable[Any]) -> tuple[list[Any], dict[str, Any]]:
    """One for each shape, and the definitions that they refer to."""

    def tidy(schema: dict[str, Any]) -> dict[str, Any]:
        schema.pop("default", None)  # most only stand for "not given"
        if other := schema.pop(_OR_TYPE, None):
            schema["type"] = [schema["type"], other]
        return schema

    made = json.dumps(msgspec.json.schema_components(list(shapes)))
    return tuple(json.loads(made, object_hook=tidy))


def convert(value: object, model: type[T], place: FilePlace, name: str = "it") -> T:
    """`place` and `name` serve where the value does not know its own, or the model has no noun."""
    made: T = _converted(value, model, place, name)
    return made


def _converted(value: Any, shape: Any, place: FilePlace, name: str) -> Any:
    form, written = _form(shape), value
    try:
        value = form.read(value) if form.read else value
    except OnlookerError as error:
        raise place.fault(str(error)) from None
    except ValueError:
        value = None
    if not value and not form.read and form.base in (list, dict):
        value = form.base()

    if isinstance(value, dict) and form.base is dict:
        given = value if isinstance(value, YamlMapping) else YamlMapping(value, place)
        if form.model:
            return _model(given, form.model, name)
        if form.parts[1] is not Any:
            value = dict(_item(given, key, *form.parts) for key in given)
    elif isinstance(value, list) and form.base is list and _form(form.parts[0]).has_own_words:
        value = [_converted(v, form.parts[0], getattr(v, "place", place), name) for v in value]
    with contextlib.suppress(ValueError, msgspec.ValidationError):
        return msgspec.convert(value, form.shape)

    cause = f"{(form.model and form.model.noun) or name} must be {form.words}"
    if isinstance(written, str) and place.line:  # an agent's text has no line, and is not quoted
        kind = "the text " * (form.base in _NUMBERS and not form.read)
        cause += f", not {kind}{written[:80]!r}{suggestion(written, form.choices)}"
    raise place.fault(cause)


def _item(given: YamlMapping, key: object, key_shape: Any, shape: Any) -> tuple[Any, Any]:
    place = given.places.get(key, given.place)
    if not isinstance(key, str):
        raise place.fault(f"YAML reads this name as {key}: put it in quotes")
    name = f"`{key[:80]}`"
    return _converted(key, key_shape, place, "a name"), _converted(given[key], shape, place, name)


def _model(given: YamlMapping, model: type[InputModel], name: str) -> InputModel:
    fields, noun, values = _fields(model), model.noun or name, {}
    for key, value in given.items():
        place = given.places.get(key, given.place)
        if (field := fields.get(key)) is None:
            advice = suggestion(key, fields) or model.advice
            raise place.fault(f"{noun} has no key {str(key)[:80]!r}{advice}")
        if value is not None or _form(field.type).needs_value:
            values[field.name] = _converted(value, field.type, place, f"`{key}`")
    for key, field in fields.items():
        if field.required and field.name not in values:
            raise given.places.get(key, given.place).fault(f"{noun} needs `{key}`")
    made = model(**values)
    made.as_written = given  # type: ignore[misc]
    made.validate()
    return made


class _Form(NamedTuple):
    """A type, taken apart."""

    shape: Any
    base: Any
    parts: tuple[Any, ...]
    model: type[InputModel] | None
    has_own_words: bool
    words: str
    needs_value: bool
    read: Callable[[Any], object] | None = None
    choices: Collection[str] = ()


@cache
def _form(shape: Any) -> _Form:
    if get_args(shape)[1:] == (type(None),):
        form = _form(get_args(shape)[0])
        return form._replace(needs_value=form.needs_value and not form.read)
    bare, *metas = get_args(shape) if get_origin(shape) is Annotated else [shape]
    notes = {key: note for meta in metas for key, note in (meta.extra or {}).items()}
    model = bare if isinstance(bare, type) and issubclass(bare, InputModel) else None
    base = dict if model else get_origin(bare) or bare
    is_of_models = base is list and _form(get_args(bare)[0]).model
    words = "a list of mappings" if is_of_models else _WORDS.get(base, "")
    form = _Form(shape, base, get_args(bare), model, bool(model or notes), words, base in _NUMBERS)
    return form._replace(**notes)


@cache
def _fields(model: type[InputModel]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(model)}
