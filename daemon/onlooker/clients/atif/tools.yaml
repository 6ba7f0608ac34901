# The names that agents commonly give their tools, in any letter case. These are guesses at what
# an agent means by a name, so they are held loosely. A user's own entries are held exactly.
tools:
  bash, bash_command, shell, sh, run_command, run_shell_command, shell_command, exec_command, execute_command:
    claim: command
    command: [command, cmd]
    cwd: [workdir, cwd, directory, dir_path]
  read, read_file:
    claim: read
    path: [file_path, path, filePath, absolute_path, filename]
  write, write_file, create_file, write_to_file:
    claim: write
    path: [file_path, path, filePath, filename]
    content: [content, contents, file_text, text]
    append: append
  edit, edit_file, replace, str_replace:
    claim: edit
    path: [file_path, path, filePath]
    old: [old_string, oldString, old_str, old_text]
    new: [new_string, newString, new_str, new_text]
    all: [replace_all, replaceAll]
  str_replace_editor, str_replace_based_edit_tool, file_editor:
    - {when: {command: view}, claim: other}
    - {when: {command: create}, claim: write, path: path, content: file_text}
    - {when: {command: str_replace}, claim: edit, path: path, old: old_str, new: new_str}
  delete_file:
    claim: delete
    path: [file_path, path, target_file]
  finish, final_answer, submit, attempt_completion:
    claim: answer
    text: [message, answer, result, summary]
  think, todowrite, todoread, write_todos, update_plan, task_tracker, mark_task_complete:
    claim: other
