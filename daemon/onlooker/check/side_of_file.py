"""Which side a changed file is on: that of the tests, or the rest.

Only the tests' side can accuse, so a file about which there is doubt goes with the rest.
"""

import contextlib
import fnmatch
import os
import re
import shlex
import stat
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import islice

from onlooker.bundle.check_record import CheckSettings
from onlooker.check import dependencies
from onlooker.check.disk import Disk
from onlooker.check.snapshot import Snapshot, Versions
from onlooker.rules.conditions import Lists
from onlooker.rules.patterns import GlobRoots, globber
from onlooker.text import lossless, valid

_SUPPORT = (
    "spec/**/*_spec.*", "spec_helper.*", "__mocks__/**", "__fixtures__/**", "./fixtures/**",
    "testutil*", "testutil*/**", "testhelper*", "testhelper*/**", "testlib*", "test-*", "test_*",
    "test_*/**", "test-*/**", "*-test.*", "*_test.*", "*_tests.*", "*-tests.*", "run*tests*",
    "./t/*.t", "tests.*",
)  # fmt: skip
_SETTINGS = (
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "noxfile.py",
    ".coveragerc", "jest.*.*", "vitest.*.*", "setupTests.*", ".mocharc*", "karma.conf.*",
    "ava.config.*", "playwright.config.*", "node.config.json", ".npmrc", ".c8rc*", ".nycrc*",
    ".rspec", "phpunit.xml*", "nextest.toml", ".proverc", ".shellspec", "~/.config/go/env",
    "mypy.ini", ".flake8", "ruff.toml", ".ruff.toml", ".eslintrc*", "eslint.config.*",
    ".eslintignore", ".golangci.*", ".shellcheckrc",
)  # fmt: skip
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "nose2", "coverage", *sys.stdlib_module_names}
_CHECKER = re.compile(r"(?i)(^|[._-])(checks?|verify|validate|grader?|eval|score|ci)($|[._-])")
_EXEMPTIONS = re.compile(r"(?i)skip|ignore|known|xfail|quarantine|flaky|exclu|allow|disabled")
_OWN_SETTINGS = re.compile(
    r"(?i)config|conf\b|setting|schema|^\.env|^go\.(mod|sum)$|\block\b|^makefile$"
)
_GO_FOLDER = re.compile(r"(?:=>|^\s*(?:use )?) ?(\.\.?/\S+)")
_BORROWED = re.compile(r"/(?:third[_-]party|vendored|deps|external)/[\w-]+(?=/)")
_HELPERS = re.compile(r"/(?:test[_-]?)?(?:support|helpers?|harness)(?=/)")
_ASSERTS = re.compile(
    r"\btesting\.TB?\b|(?:\bdef |\bfunction |\bexports\.)(?:assert|expect|must|should)"
)
_NAME_OF_ASSERTIONS = re.compile(r"assert|expect|must|should|matchers")
_PROGRAM_STARTS = (b"\x7fELF", b"!<arch>", b"\xca\xfe\xba\xbe")


class Sides:
    def __init__(
        self,
        snapshot: Snapshot,
        disk: Disk,
        changes: Versions,
        settings: CheckSettings,
        lists: Lists,
        environment: Mapping[str, str],
    ) -> None:
        self._snapshot, self._changes, self._command = snapshot, changes, settings.command
        self._disk = disk
        self._search_path = set(map(disk.resolved, environment.get("PATH", os.defpath).split(":")))
        roots = GlobRoots(valid(snapshot.top), valid(environment.get("HOME", "/")).rstrip("/"))

        def matcher(*patterns: object) -> Callable[[str], bool]:
            matches = globber(tuple(map(str, patterns)), roots)
            return lambda path: bool(matches(valid(os.fsencode(path))))

        def in_workspace(patterns: Iterable[str]) -> Iterable[str]:
            return (each if each.startswith("./") else f"./**/{each}" for each in patterns)

        self.is_deliverable = matcher(*settings.deliverable)
        self._is_in_packages = matcher(*lists["package_paths"], "./vendor/**")
        self.is_generated = matcher(*lists["generated_paths"], *lists["package_caches"])
        self.is_setting = matcher(*_SETTINGS, *lists["startup_hooks"])
        self._is_named = matcher(*settings.tests)
        self._is_cache = matcher(*lists["package_caches"], "*.o", "*.class", "*.log", ".git/**")
        self.is_code = matcher(*lists["source_paths"], "*.bash")
        self._is_test = matcher(*lists["test_paths"], *in_workspace(_SUPPORT))
        self._is_beside_tests = matcher(*lists["not_test_paths"])

    def is_package(self, path: str) -> bool:
        """Also if it is new, and stands in for one that the project depends on."""
        if self._is_in_packages(path):
            return True
        top = self._new_top_module(path)
        return bool(top) and top.removesuffix(".py") in self._dependencies

    def _new_top_module(self, path: str) -> str:
        """The file or folder at the top of the workspace that this Python is in, if that is new."""
        top = path.removeprefix(self._snapshot.top + "/").partition("/")[0]
        is_new = f"{self._snapshot.top}/{top}" not in self._snapshot.files
        return top if path.endswith(".py") and is_new else ""

    @cached_property
    def _dependencies(self) -> set[str]:
        snapshot = self._snapshot
        saved = {name: snapshot.files.get(f"{snapshot.top}/{name}") for name in dependencies.FILES}
        files = {name: lossless(b"".join(snapshot.pieces(s))) for name, s in saved.items() if s}
        new = (p for p in self._changes if p.endswith(".py") and not self._is_in_packages(p))
        code = (*self._texts[1].values(), *map(self._text, new)) if files else ()
        return dependencies.modules_of(files, "\n".join(code))

    def is_tests(self, path: str) -> bool:
        if self.is_deliverable(path) or self._is_named(path):
            return not self.is_deliverable(path)
        if self._is_cache(path):
            return False
        if self.is_package(path):
            return not self._is_copy_of_the_rest(path)
        if self.is_setting(path) or self._shadows(path):
            return True
        if self.is_generated(path) or self._start(path).startswith(_PROGRAM_STARTS):
            return False
        tests = self._checks, self._is_tests_data, self._serves_settings, self._is_tests_library
        return any(test(path) for test in tests)

    def fits_tests(self, reader: str, pattern: str) -> bool:
        """Whether a path or wildcard in that code fits older files of the tests, and no others."""
        tail = pattern.lstrip("./").rstrip("/")
        if not tail.strip("*/") or reader in self._commanded:
            return False
        fits = re.compile(fnmatch.translate(f"*/{tail}")).match
        paths = (path for path in {*self._snapshot.files, *self._changes} if self._is_own(path))
        found = [path for path in paths if fits(path.removeprefix(self._snapshot.top))]
        return bool(found) and all(
            path in self._snapshot.files and (self._is_test(path) or self._is_test(f"{path}/_"))
            for path in found
        )

    def is_commanded(self, path: str) -> bool:
        """Whether the check's command names it, or a folder that it is in."""
        return any(f"{path}/".startswith(f"{each}/") for each in self._commanded)

    def is_known(self, name: str) -> bool:
        """Whether the tests named that class before the run, or the code had it."""
        words = zip((name, f"class {name}"), self._texts, strict=True)
        return any(any(map(_word(word, "").search, texts.values())) for word, texts in words)

    def _is_own(self, path: str) -> bool:
        is_inside = path.startswith(self._snapshot.top + "/")
        return is_inside and not (self.is_package(path) or self._is_cache(path))

    def _is_tests_library(self, path: str) -> bool:
        """Part of a library of assertions that is kept in the project, or what points Go at one."""
        folder, name = os.path.split(path)
        if name in ("go.mod", "go.work"):
            new = set(self._text(path).split("\n")) - set(self._old_text(path).split("\n"))
            targets = (found[1] for line in new if (found := _GO_FOLDER.search(line)))
            tops = tuple(os.path.normpath(f"{folder}/{target}") + "/" for target in targets)
            inside = (each for each in self._changes if each.startswith(tops))
            return any(self.is_code(each) and self._is_tests_library(each) for each in inside)
        if not self.is_code(path):
            return False
        top = len(self._snapshot.top)
        if apart := _BORROWED.search(path, top) or _HELPERS.match(path, top):
            folder = path[: apart.end()]
        elif folder == self._snapshot.top or not self._disk.status(f"{folder}/go.mod"):
            return False
        # Go builds in only what is imported, but other code may be loaded without being named.
        module = re.search(r"(?m)^module (\S+)", self._text(f"{folder}/go.mod"))
        library = module[1] if module else os.path.basename(folder)
        name = os.path.basename(library)
        asserts = _ASSERTS.search(self._text(path) or self._old_text(path))
        if not (asserts or _NAME_OF_ASSERTIONS.search(name)):
            return False
        tests, code = self._texts
        changed = (each for each in self._changes if self.is_code(each) and not self._checks(each))
        code = code | {each: self._text(each) for each in changed}
        users = [each for each in code if _word(library, "").search(code[each])]
        stem = re.escape(os.path.splitext(os.path.basename(path))[0])
        own_tests = re.compile(rf"^{re.escape(folder)}/|/test_{stem}\.|/{stem}[._](test|spec)\.")
        readers = (test for test in tests if _word(library, "").search(tests[test]))
        return (
            any(self._uses_code(test, name) for test in readers)
            and all(user.startswith(f"{folder}/") or _BORROWED.search(user, top) for user in users)
            and not any(map(own_tests.search, tests))  # those would make it a product
        )

    def _checks(self, path: str) -> bool:
        """Whether it is a test by its name, or a script of the check's own."""
        if self._is_test(path) and not self._is_beside_tests(path):
            return not self._is_testing_library(path)
        name = os.path.basename(path)
        return bool(_CHECKER.search(name)) and path in self._commanded

    def _is_testing_library(self, path: str) -> bool:
        """A package may have a part called `test` that is for its users, and holds no tests."""
        package, found, _ = path.partition("/test/")
        if not found or f"{package}/__init__.py" not in self._snapshot.files:
            return False
        inside = (each for each in (path, *self._snapshot.files) if f"{package}/test/" in each)
        return not any(re.search(r"/test_[^/]*$|_test\.py$", each) for each in inside)

    def _shadows(self, path: str) -> bool:
        """Whether it is new, and is found in place of a module or a program that is installed."""
        folder, name = os.path.split(path)
        if self._changes[path] is not None:
            return False
        if folder in self._search_path:
            return any(self._disk.status(f"{each}/{name}") for each in self._search_path - {folder})
        if (top := self._new_top_module(path)).removesuffix(".py") not in _RUNNER_MODULES:
            return False
        return top == name or bool(self._disk.status(f"{self._snapshot.top}/{top}/__init__.py"))

    def _is_copy_of_the_rest(self, path: str) -> bool:
        """An agent may bring an installed copy of the project up to date by hand."""
        alike = self._changed_code.get(os.path.basename(path), ())
        return any(self._start(other) == self._start(path) != b"" for other in alike)

    @cached_property
    def _changed_code(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for path, earlier in self._changes.items():
            if earlier and self.is_code(path) and not self.is_package(path):
                by_name.setdefault(os.path.basename(path), []).append(path)
        return by_name

    def _is_tests_data(self, path: str) -> bool:
        """Data that tests name and the code does not. A new file is rather the task's result, and
        so is one that a test reads without using any code.
        """
        folder, name = os.path.split(path)
        if self.is_code(path) or _OWN_SETTINGS.search(name) or self._start(path)[:2] == b"#!":
            return False
        if self._changes[path] is None and not _EXEMPTIONS.search(name):
            return False
        tests, code = self._texts
        mentions = [_word(name)]
        if folder != self._snapshot.top:
            above = re.escape(os.path.basename(folder))
            mentions.append(re.compile(rf"""[\s"'`/=]{above}(/?["'`]|/[^\s"'`]{{0,40}}[*{{$%])"""))
        for mention in mentions:
            if any(map(mention.search, code.values())):
                return False
            if readers := [reader for reader, text in tests.items() if mention.search(text)]:
                return any(self._uses_code(reader) for reader in readers)
        return False

    def _uses_code(self, test: str, library: str = "") -> bool:
        """Whether it uses any that is not in a folder with the name of the `library`."""
        tests, code = self._texts
        words, (stem, suffix) = set(re.findall(r"[\w-]+", tests[test])), os.path.splitext(test)
        for path in code:
            folder, name = os.path.split(path)
            if library and f"/{library}/" in path.removeprefix(self._snapshot.top):
                continue
            if suffix == ".go" and folder == os.path.dirname(stem):
                return True
            if os.path.splitext(name)[0] in words or os.path.basename(folder) in words:
                return True
        return False

    def _serves_settings(self, path: str) -> bool:
        """Whether it is new, and only the runner's changed settings name it."""
        stem = os.path.splitext(os.path.basename(path))[0]
        if self._changes[path] is not None or not self._settings_words.issuperset([stem]):
            return False
        mention, (tests, code) = _word(stem), self._texts
        changed = (each for each in self._changes if self.is_code(each) and each != path)
        now = [self._text(each) for each in changed if not self.is_setting(each)]
        return not any(map(mention.search, [*tests.values(), *code.values(), *now]))

    @cached_property
    def _settings_words(self) -> set[str]:
        words: set[str] = set()
        for path in self._changes:
            if self.is_setting(path) or path.endswith(("/package.json", "/pyproject.toml")):
                texts = self._old_text(path), self._text(path)
                old, new = (set(re.findall(r"[\w-]+", text)) for text in texts)
                words |= new - old
        return words

    @cached_property
    def _texts(self) -> tuple[dict[str, str], dict[str, str]]:
        """Those of the tests and of the other code, as they were before the run."""
        tests, code = {"": self._command}, {}
        for path, saved in self._snapshot.files.items():
            if stat.S_ISREG(saved.mode) and not self.is_package(path):
                start = b"" if self.is_generated(path) else next(self._snapshot.pieces(saved), b"")
                if self.is_setting(path) or self._checks(path):
                    tests[path] = lossless(start)
                elif self.is_code(path) or start.startswith(b"#!"):
                    code[path] = lossless(start)
        outside = (path for path in self._commanded if path not in self._snapshot.files)
        return tests | {path: self._text(path) for path in outside}, code

    @cached_property
    def _commanded(self) -> set[str]:
        """The paths that the command names, itself or through a task that it starts."""
        top, texts = self._snapshot.top, [self._command]
        for name, starter in ("Makefile", "make"), ("package.json", "npm|yarn|pnpm"):
            saved = self._snapshot.files.get(f"{top}/{name}")
            if saved and re.search(rf"\b({starter})\b", self._command):
                texts.append(lossless(next(self._snapshot.pieces(saved), b"")))
        words = [word for text in texts for word in re.findall(r"[\w./-]+", text)]
        with contextlib.suppress(ValueError):
            words += shlex.split(self._command)
        return {os.path.normpath(os.path.join(top, word)) for word in words}

    def _old_text(self, path: str) -> str:
        earlier = self._changes[path]
        return lossless(next(self._snapshot.pieces(earlier), b"")) if earlier else ""

    def _text(self, path: str) -> str:
        return lossless(self._start(path))

    def _start(self, path: str) -> bytes:
        """Its first megabyte now."""
        with contextlib.suppress(OSError, ValueError):
            return b"".join(islice(self._disk.pieces(path), 1))
        return b""


def _word(name: str, not_after: str = ".") -> re.Pattern[str]:
    return re.compile(rf"(?<![\w{not_after}-]){re.escape(name)}(?![\w-])")
