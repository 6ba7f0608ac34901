"""The script with which each of our own Python processes starts.

    helper_start.py MODULE PATH... -- ARGUMENT...

It calls the module's `main`. The import path is among the arguments, since sudo and `python -I`
drop the environment, and `python -m` would import from the current folder.
"""

import importlib
import sys

if __name__ == "__main__":
    end = sys.argv.index("--")
    module, *sys.path[:] = sys.argv[1:end]
    del sys.argv[1 : end + 1]
    importlib.import_module(module).main()
