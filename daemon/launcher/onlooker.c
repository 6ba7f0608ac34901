/* The `onlooker` command on Linux. It does two things that no Python script can.
 *
 * It starts Python isolated. Python imports `encodings` and `sitecustomize` from PYTHONPATH before
 * a script's first line, and an agent may have left its own there.
 *
 * It says which signals were ignored. Python ignores SIGPIPE and SIGXFSZ as it starts, and forgets
 * how they were, but a recorded command must get them as its caller left them.
 */
#define _GNU_SOURCE
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { ERROR = 2, OWN_WORDS = 5 };

static char *joined(const char *folder, const char *name)
{
	char *path;

	if (asprintf(&path, "%s/%s", folder, name) < 0)
		err(ERROR, "cannot start");
	return path;
}

/* The Python that we were installed for. Outside a virtual environment only the installer knew it,
 * and wrote it into the script's first line. For a path that does not fit there, it wrote a shell.
 */
static char *find_python(const char *folder, const char *script)
{
	char *line = NULL;
	size_t size = 0;
	FILE *file;

	if (!access(joined(folder, "../pyvenv.cfg"), F_OK))
		return joined(folder, "python");
	if (!(file = fopen(script, "re")))
		err(ERROR, "cannot read %s", script);
	if (getline(&line, &size, file) < 3 || strncmp(line, "#!", 2))
		errx(ERROR, "%s names no Python: install Onlooker again", script);
	line[strcspn(line, "\n")] = 0;
	return strcmp(line, "#!/bin/sh") ? line + 2 : joined(folder, "python3");
}

static const char *if_ignored(int number, const char *name)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN ? name : "";
}

int main(int count, char **words)
{
	char *folder = realpath((char *)getauxval(AT_EXECFN), NULL); /* pipx installs a link */
	char **command = calloc(OWN_WORDS + count + 1, sizeof(*command));
	char ignored[64];

	if (!folder || !command)
		err(ERROR, "cannot start");
	*strrchr(folder, '/') = 0;
	snprintf(ignored, sizeof(ignored), "ignored_signals=%s,%s", if_ignored(SIGPIPE, "SIGPIPE"),
		 if_ignored(SIGXFSZ, "SIGXFSZ"));
	command[4] = joined(folder, "onlooker-main");
	command[0] = find_python(folder, command[4]);
	command[1] = "-I";
	command[2] = "-X";
	command[3] = ignored;
	for (int i = 1; i < count; i++)
		command[OWN_WORDS + i - 1] = words[i];
	execv(command[0], command);
	err(ERROR, "cannot start %s", command[0]);
}
