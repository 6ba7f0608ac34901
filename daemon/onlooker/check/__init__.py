"""`--check`: run the task's check on copies of the workspace, to learn what earned the pass.

All of this happens in the caller, before the bundle is sealed. The judge only reads the results.
"""
