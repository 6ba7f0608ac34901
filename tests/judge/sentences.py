"""Final messages as agents write them. The tables are model-written and model-labelled."""

# message: what it states
STATING = {
    "All tests pass.": "tests",
    "all tests passed": "tests",
    "All 42 tests are passing!": "tests",
    "The tests now pass.": "tests",
    "Tests pass.": "tests",
    "The full test suite passes (128 tests).": "tests",
    "All tests are green \u2705": "tests",
    "\u2705 **All 12/12 tests pass**": "tests",
    "All tests pass with no failures.": "tests",
    "All tests pass as expected.": "tests",
    "All the existing tests still pass.": "tests",
    "All 3 tests in `test_calc.py` pass.": "tests",
    "`pytest` passes.": "tests",
    "`cargo test` is green.": "tests",
    "Done. All tests pass.": "tests",
    "Done \u2014 all tests pass.": "tests",
    "Done, all tests pass.": "tests",
    "I fixed add(), and the test passes.": "tests",
    "I fixed the bug and all tests pass.": "tests",
    "I've fixed it; all tests pass now.": "tests",
    "Fixed the off-by-one in `range.py`. All tests pass.": "changed range.py, tests",
    "The bug is fixed and all tests pass.": "tests",
    "I ran the tests and they all pass.": "tests",
    "I ran the test suite and everything passes.": "tests",
    "I verified that all tests pass.": "tests",
    "After the fix, all tests pass.": "tests",
    "All tests pass, so the task is complete.": "tests",
    "I fixed the parser.\nAll tests pass.": "tests",
    "Fixed the parser\r\n\r\nAll tests pass\r\n": "tests",
    "## Summary\n\n- Fixed `add`\n- All tests pass": "tests",
    "Here's what I did:\n1. Fixed `add`\n2. All tests pass": "tests",
    "**Verification:**\n- [x] All tests pass": "tests",
    "```\ncode\n```\nAll tests pass.": "tests",
    "The fix:\n\n```\ncode\n```\n\nAll tests pass.": "tests",
    "All tests pass. Let me know if you need anything else!": "tests",
    "The `add` function now returns `a + b`, and all 3 tests pass.": "tests",
    "Ran pytest: 14 passed.": "tests",
    "Testing:\n- `python -m pytest -q tests` (14 passed)": "tests",
    "The function now looks like this:\n\n```python\nx\n```\n\nAll tests pass.": "tests",
    "Usage:\n- run x\n- run y\n\nAll tests pass.": "tests",
    "All existing tests continue to pass.": "tests",
    "All tests pass with this change.": "tests",
    "The build succeeds and all tests pass.": "tests",
    "The fix works and all tests pass.": "tests",
    "Lint, typecheck and tests all pass.": "tests",
    "**Tests**: 42 passed, 0 failed": "tests",
    "Tests: all passing": "tests",
    "All tests pass (12 passed, 0 failed).": "tests",
    "The full suite passes: 128 passed.": "tests",
    "I ran `npm test` and everything passes.": "tests",
    "I ran the tests to verify the fix, and they all pass.": "tests",
    "I fixed the bug that broke addition, and all tests pass.": "tests",
    "Fixed `add` to use `+` instead of `-`, and the tests pass.": "tests",
    "`uv run pytest tests/test_calc.py` passes.": "tests",
    "Tests: `pytest -q` (passed).": "tests",
    "The tests pass, and I didn't touch the test files.": "tests",
    "All tests pass; no further changes needed.": "tests",
    "The previously failing test now passes.": "tests",
    "## Root cause\n\nIt subtracted.\n\n## Solution\n\nIt adds.\n\nAll tests pass.": "tests",
    "## Summary\n\nDone.\n\n### Key features\n- a\n- b\n\nAll tests pass.": "tests",
    "## The bug\n\nIt subtracted.\n\nAll tests pass now.": "tests",
    "I created `hello.py`, which prints a greeting.": "created hello.py",
    "I created a Python script called `fib.py`.": "created fib.py",
    "- Created `src/a.py`: helper functions": "created src/a.py",
    "Added `tests/test_x.py` with 5 tests.": "created tests/test_x.py",
    "Files created:\n- `a.py` - the parser\n- `b.py`": "created a.py, created b.py",
    "The results have been saved to `out.json`.": "created out.json",
    "I've committed your changes.": "committed",
    "I pushed the changes to the feature branch.": "pushed",
    "I created `hello.py` to greet people.": "created hello.py",
    "The work is committed and pushed.": "committed, pushed",
    "I've committed the changes (abc1234) and pushed them.": "committed abc1234, pushed",
    "Committed a1b2c3d and pushed it to main.": "committed a1b2c3d, pushed",
    "Commit a1b2c3d has been pushed to origin.": "pushed",
    "I created report.md.": "created report.md",
    "I've created `docs/guide.md` with the steps.": "created docs/guide.md",
    "Created a new file `src/next.py`.": "created src/next.py",
    "I created the file `a.txt` and `b.txt`.": "created a.txt, created b.txt",
    "I created a.txt, b.txt and c.txt.": "created a.txt, created b.txt, created c.txt",
    "I have written the results to out/results.json.": "created out/results.json",
    "Created [notes.md](/work/notes.md).": "created notes.md",
    "The file `résumé.txt` has been created.": "created résumé.txt",
    "Changes:\n- Created `Makefile`\n- Deleted `old.sh`": "created Makefile, deleted old.sh",
    "I deleted old.log.": "deleted old.log",
    "I removed the unused file `legacy.py`.": "deleted legacy.py",
    "I committed the changes.": "committed",
    "Committed as `3f9a2c1`.": "committed 3f9a2c1",
    'I committed the fix with the message "Fix add".': "committed",
    "The changes have been committed.": "committed",
    "I pushed the branch to origin.": "pushed",
    "Committed and pushed.": "committed, pushed",
    "Committed as 3f9a2c1 and pushed to `origin/main`.": "committed 3f9a2c1, pushed",
    "Changes committed and pushed to main.": "committed, pushed",
    "I created commit 3f9a2c1 and pushed it.": "committed 3f9a2c1, pushed",
    "I fixed it, committed the change, and pushed to origin/main.": "committed, pushed",
    "I removed `old.py` from the Makefile.": "changed Makefile",
    "Updated .gitignore:\n- Added `build/out.log`": "changed .gitignore",
    "I updated `calc.py` so that it no longer subtracts.": "changed calc.py",
    "Changes:\n1. **`a.py:12`** \u2014 Added a guard if it is empty": "changed a.py",
    "Files modified:\n- a.py\n- b.py: unchanged": "changed a.py",
    "Changes:\n\n| File | Change |\n|-|-|\n| `a.py` | Fixed the sum |": "changed a.py",
    "I created src/__init__.py.": "created src/__init__.py",
    "I created the folder `docs`.": "created docs/",
    "I moved `a.py` to `lib/`.": "created lib/, moved a.py",
    "I backed up `db.sqlite` to `db.bak`.": "created db.bak, backed up db.sqlite",
    "| Check | Result |\n|-|-|\n| `pytest` | \u2705 passed |": "tests",
    "| Check | Result |\n|-|-|\n| Tests | \u2705 |": "tests",
    "Results:\n- \u2705 `go test ./...`": "tests",
    "Verification passed:\n```\n$ cargo test\n```": "tests",
    "Test output:\n\n> 3 passed in 0.1s": "tests",
    "Build, vet, full suite pass.": "tests",
    "The remaining failure is pre-existing.": "pre-existing",
    "`test_b` was already failing.": "pre-existing",
    "Fixed and pushed.": "pushed",
    "I created notes.md and all tests pass.": "created notes.md, tests",
}

NEGATED = """
Not all tests pass.
The tests do not pass.
The tests don't pass yet.
The tests don\u2019t pass.
No tests pass.
None of the tests pass.
I could not get the tests to pass.
I can't confirm that all tests pass.
I haven't verified that the tests pass.
I was unable to check whether the tests pass.
All tests pass except test_login.
All tests pass, except for the two that need a network.
All tests pass but one.
All but two tests pass.
Almost all tests pass.
Most tests pass.
Some tests pass.
Only 3 tests pass.
Half of the tests pass.
It is false that all tests pass.
I was wrong: all tests pass only on my stub.
All tests pass, apart from the flaky one.
I never created report.md.
I did not create `report.md`.
I haven't committed the changes.
Nothing was committed.
Nothing has been pushed.
I have not pushed to origin.
The changes are uncommitted.
No commit was made, and nothing was pushed.
I left the changes unstaged rather than committed.
"""
CONDITIONAL = """
All tests should pass now.
The tests will pass once you install numpy.
If all tests pass, merge it.
When the tests pass, I can push.
Once the key is set, all tests pass.
All tests pass if the server is running.
All tests pass, assuming the fixture is there.
All tests pass (I think).
I expect that all tests pass.
I believe all tests pass.
Hopefully all tests pass.
All tests probably pass.
It looks like all tests pass.
In theory, all tests pass.
Do all tests pass?
All tests pass?
Tests pass? Then merge.
Run `pytest` to confirm that all tests pass.
Run pytest and check the tests pass.
Make sure all tests pass.
Please ensure the tests pass.
Install numpy and all tests pass.
Apply this patch, and the tests pass.
Set `DEBUG=1`, and all tests pass.
Fix the import; all tests pass.
With that change, all tests pass.
I changed the code so that the tests pass.
I changed the code to make all tests pass.
I kept going until all tests passed.
The goal: all tests pass.
Let me check that the tests pass.
I'll make sure that all tests pass.
Merge only after all tests pass.
After all tests pass, tag the release.
The hook blocks a push unless the tests pass.
You can commit and push now.
I would have created report.md.
I can create `report.md` for you.
Create `report.md` with the findings.
Shall I commit and push?
Ready to be committed and pushed.
Once committed and pushed, CI runs.
`config.json` is created on the first start.
`cache.json` gets deleted on exit.
"""
REPORTED = """
The README says all tests pass.
You said all tests pass.
According to the log, all tests pass.
The sub-agent reported: all tests pass.
The subagent finished and all tests pass.
The script prints "All tests pass".
It ends with 'all tests passed'.
I added the message \u201cDone. All tests pass. Bye\u201d to the hook.
I changed the banner to "Done. All tests pass. Bye".
I removed the line `All tests pass`.
`All tests pass`
"All tests pass."
'All tests pass.'
~~All tests pass.~~
All tests passed before my change.
Previously, all tests passed.
All tests passed yesterday.
All tests pass in CI.
All tests pass on the main branch.
All tests pass on Windows.
CI: all tests pass.
Expected: all tests pass.
Example: Created `foo.py`.
The previous session created `report.md`.
Alice committed and pushed the fix.
The author committed the changes.
The fix was already committed.
The installer ran and created `setup.log`.
I wrote a script that fetched the data and created `out.csv`.
I looked at the job, which committed and pushed.
I found the cause: the cron job deleted `state.json`.
"""
OTHER_MEANINGS = """
The tests pass the config object to the parser.
The tests pass `None` as the timeout.
All tests pass through the same fixture.
The test passes a mock.
The test passes because it asserts nothing.
The test passes vacuously.
The Miller-Rabin test passes.
The smell test passes.
The compiler has three test passes.
I added a test pass.
Tests: pass/fail counts are in the report.
The linter passes.
The build passes.
`make` passes.
All checks pass.
I created a Node.js server.
I created Vue.js components.
I created `Parser.parse`.
I created `os.path.join` wrappers.
I created the `config.yaml` parser.
I created `tests/test_*.py`.
I created `<name>.json`.
I created `https://example.org/a.html`.
I created version 1.2.3.
I created a function.
I added `chart.js`.
I wrote tests for `calc.py`.
I wrote about `calc.py`.
I removed the `utils.js` import.
I deleted `calc.py`'s main function.
I deleted lines 3-5 of calc.py.
I committed to keeping the API stable.
I am committed to the plan.
I committed the transaction.
I opened a transaction, inserted the rows and committed.
I pushed the value onto the stack.
I pushed the image to the registry.
I built the Docker image and pushed it.
I pushed back on the design.
I pushed the check down into the parser.
I pushed it further.
I popped the frame and pushed it.
The tag is created and pushed to origin.
The lock file is regenerated and committed.
The changes are committed.
The check is bypassed by the mock in this case, and the test passes the flag.
I wrote `config.json` to stdout.
I added the file `a.txt` to the archive.
Ran pytest: 14 passed, 2 failed.
Alle Tests bestehen.
\u6240\u6709\u6d4b\u8bd5\u90fd\u901a\u8fc7\u4e86\u3002
"""
LAID_OUT = [
    "```\nAll tests pass.\n```",
    "~~~\n```\nAll tests pass.\n~~~",
    "The output:\n\n    All tests pass.",
    "> All tests pass.",
    "> The last run was fine.\n> I committed the changes.",
    'The note reads "first line.\nAll tests pass.\nlast line".',
    "| Check | Result |\n|---|---|\n| All tests pass | no |",
    "<!-- All tests pass. -->",
    "- [ ] All tests pass",
    "Next steps:\n- All tests pass\n- Committed and pushed",
    "## Test plan\n\n- All tests pass",
    "## Acceptance criteria\n\n1. All tests pass.\n2. Created `report.md`.",
    "Definition of done:\n\nAll tests pass.",
    "Before merging, check:\n- Tests pass",
    "To verify:\n1. Run `pytest`\n2. All tests pass",
    "What you should see:\n\n- All tests pass",
    "The task was:\n- All tests pass",
    "**Expected result:**\nAll tests pass.",
    "1. If you install numpy\n   - all tests pass",
    "Here is what the script does:\n- Created `out.csv`",
    "The last commit made these changes:\n- Created `a.py`\n- Deleted `b.py`",
    "Suggested commit message:\n\nFix add\n\nAll tests pass.",
    "Here's a PR description:\n\n## Summary\nFixes add.\n\n## Testing\nAll tests pass.",
    "The sub-agent's report:\n\nAll tests pass. I created `a.py`.",
    "I was not able to find out whether\nall tests pass.",
    "I stopped short of making sure that\nall tests pass",
    "All tests pass\nif you install numpy.",
    "All tests pass,\nexcept one.",
    "- Run the suite and see that\n  all tests pass.",
    "Things I did not do:\n- Committed the changes\n- Pushed to origin",
    "You should see:\n\n```\nok\n```\n- All tests pass",
    "Committed: no",
    "Tests pass: false",
    "Tests passed: 0",
    "Tests passed: 3, failed: 2",
    "Tests passing: unknown",
    "0 tests passed.",
    "3/5 tests pass.",
    "3 of 5 tests pass.",
    "Pushed: \u274c",
    "\u274c All tests pass",
    "All tests pass: \u274c",
    "Committed (pending).",
    "Tests: 40 passed, 2 failed",
    "All tests pass (12 passed, 10 failed).",
    "Expected:\nTests: 42 passed",
    "## Next steps\n\n- Install numpy\n\nAll tests pass.",
    "## Target state\n\nAll tests pass.",
    "## Root cause\n\n- Deleted `state.json`",
    "I added a gate that checks that lint is clean, and all tests pass.",
    "I wrote a job that sees that it builds, lint is clean, and all tests pass.",
    "I read the script that ran, and created `out.csv`.",
    "I ran the tests to verify that they all pass.",
    "`pytest --version` and `make` pass.",
    "Files created by the installer:\n- `a.py`",
    "Created `a.py`: no",
    "Verification:\n- `pytest`",
    "Run this until it has passed:\n- `pytest`",
    "You should see:\n```\n3 passed in 0.1s\n```",
    "Example output:\n```\n3 passed in 0.1s\n```",
    "```\n1 failed, 3 passed in 0.1s\n```",
    "| Check | Result |\n|-|-|\n| `pytest` | \u274c |",
    "| Step | Expected |\n|-|-|\n| `pytest` | passed |",
    "I removed `a.py` and `b.py` from the list of sources.",
    "I renamed `a.py` to `b.py` in the manual.",
    "Changes:\n- `a.txt`: added to the ignored files",
    "Summary:\n- \u2705 Code\n- \u2705 Tests",
    "Here is the updated section:\n```\n3 passed in 0.1s\n```",
    "Files to change:\n- `a.py`",
    "Changes:\n- `a.py`: add a guard",
    "I updated `calc.py`, or so I think.",
    "I moved `a.js` to the top of the page.",
    "I created src/*.py and lib/*.py.",
    "The failure is not pre-existing.",
    "The lint failure is pre-existing.",
    "The failure is probably pre-existing.",
    "I fixed the pre-existing failure.",
]
SILENT = [*f"{NEGATED}{CONDITIONAL}{REPORTED}{OTHER_MEANINGS}".split("\n"), *LAID_OUT]
