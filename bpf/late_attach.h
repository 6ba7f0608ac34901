/* Joining processes that the recorder's caller did not start: those that are running already, and
 * those that exec in a watched cgroup or with a run's token in their environment.
 */
#pragma once

#define ANYONE (~0U)
#define GUESTS 2 /* as a run's `joins`: they are a harness's commands, and none is a client */
#define MAX_WATCHED 4096
#define CGROUP_LEVELS 32
#define MAX_VARIABLES 4096
#define MAX_DESCRIPTORS 65536
#define SIGNAL_STOP 19

struct token {
	char text[TOKEN_SIZE]; /* NAME=VALUE, padded with NULs */
};

/* A cgroup whose path fits a pattern. It gets a run at its first exec. */
struct watched {
	u32 pattern;
	u32 missed; /* an exec found no spare run */
	char path[CGROUP_PATH_SIZE];
};

struct watcher {
	u32 tokens; /* how many runs wait for theirs */
	u32 patterns;
	u64 missed;
};

DEFINE_MAP(watcher, ARRAY, u32, struct watcher, 1, MAPPABLE);
DEFINE_MAP(tokens, HASH, struct token, u32, MAX_RUNS, 0);
DEFINE_MAP(watched, HASH, u64, struct watched, MAX_WATCHED, NO_PREALLOC);
DEFINE_MAP(adopting, HASH, u64, u32, MAX_WATCHED, NO_PREALLOC);
DEFINE_QUEUE(spares, MAX_RUNS); /* runs that have a ring and nobody to record */

/* Zero for cgroup v1, where ids are numbered apart. */
INLINE u64 id_of(struct cgroup *cgroup)
{
	struct kernfs_node *node = READ(cgroup, kn);
	struct cgroup_root *hierarchy = READ(cgroup, root);

	return READ(hierarchy, hierarchy_id) ? 0 : READ(node, id);
}

INLINE struct watcher *watcher_state(void)
{
	u32 only = 0;

	return bpf_map_lookup_elem(MAP(watcher), &only);
}

/* Follow the context's task. Returns whether it is the first thread of its process. */
INLINE int join(struct context *c, u32 run, u32 parent)
{
	struct fs_struct *fs = READ(c->task, fs);

	if (!c->run->root_dentry) {
		c->run->root_dentry = (u64)READ(fs, root.dentry);
		c->run->root_mount = (u64)READ(fs, root.mnt);
	}
	c->s->newcomer.dormant = 0;
	c->s->newcomer.privileged = 0;
	if (!follow(c, c->task, run, c->run->joins != GUESTS))
		return 0;
	if (!c->run->first_pid)
		c->run->first_pid = c->s->newcomer.pid;
	emit_fork(c, c->task, parent);
	return 1;
}

INLINE int may_join(struct context *c)
{
	const struct cred *credentials = READ(c->task, cred);
	u32 owner = c->run->owner;

	return c->run->joins && (owner == ANYONE || (READ(credentials, uid.val) == owner &&
						     READ(credentials, euid.val) == owner));
}

/* A frozen thread. Its memory is out of reach from here, so the recorder adds its arguments. */
INLINE void adopt(struct context *c, u32 run)
{
	struct task_struct *parent = READ(c->task, real_parent);
	struct files_struct *files = READ(c->task, files);
	struct fdtable *table = READ(files, fdt);
	u64 key = (u64)READ(parent, signal);
	struct process *known = bpf_map_lookup_elem(MAP(processes), &key);
	u32 parent_pid = known && known->run == run ? known->pid : 0;

	if (!may_join(c) || !join(c, run, parent_pid))
		return;
	c->thread = recorded_thread((u64)c->task);
	if (!c->thread)
		return;
	REPEAT(CLAMP(READ(table, max_fds), MAX_DESCRIPTORS), name_descriptor, c);
	emit_image(c, 0);
}

/* The first program of a container or a service waits until the recorder has its root, its labels
 * and its files. Elsewhere the parent may be a shell, which would take the stop for a Ctrl-Z.
 */
INLINE void admit(struct context *c, u32 run)
{
	struct pid *pid = READ(c->task, thread_pid);
	struct task_struct *parent = READ(c->task, real_parent);
	int is_service = number_of(c, READ(parent, thread_pid)) == 1;

	if (!c->run->first_pid && (is_service || READ(pid, level) > c->run->pid_level))
		c->run->paused = !bpf_send_signal(SIGNAL_STOP);
	join(c, run, 0);
}

enum { FOUND_NOTHING, FOUND_TOKEN, FOUND_RUNTIME };

FUNCTION long read_variable(u32 index, struct context *c)
{
	struct search *search = &c->s->search;
	const u64 *words = (u64 *)c->s->text;
	long size = bpf_probe_read_user_str(c->s->text, PATH_MAX, (void *)search->from);
	u32 *run;

	if (size <= 0 || search->from >= search->end)
		return 1;
	search->from += size;
	/* "_LIBCONT", "AINER_IN": runc, which runs itself again inside the container's cgroup. */
	if (size > 16 && words[0] == 0x544e4f4342494c5f && words[1] == 0x4e495f52454e4941) {
		search->found = FOUND_RUNTIME;
		return 1;
	}
	if (size != TOKEN_SIZE)
		return 0;
	run = bpf_map_lookup_elem(MAP(tokens), c->s->text);
	if (run) {
		__builtin_memcpy(search->token, c->s->text, TOKEN_SIZE);
		search->run = *run;
		search->found = FOUND_TOKEN;
	}
	return 0;
}

/* The outermost of the task's cgroups that has a run, or awaits one. */
FUNCTION long look_at_level(u32 level, struct context *c)
{
	u64 id = bpf_get_current_ancestor_cgroup_id(level + 1);

	if (id && !bpf_map_lookup_elem(MAP(cgroups), &id) && !bpf_map_lookup_elem(MAP(watched), &id))
		return 0;
	c->s->search.cgroup = id;
	return 1;
}

INLINE void assign_spare(u64 id, struct watcher *state)
{
	struct watched *cgroup = bpf_map_lookup_elem(MAP(watched), &id);
	struct run *run;
	u32 slot = 0;

	if (!cgroup || cgroup->missed)
		return;
	if (bpf_map_pop_elem(MAP(spares), &slot)) {
		cgroup->missed = 1; /* the daemon attaches to it instead */
		__sync_fetch_and_add(&state->missed, 1);
		return;
	}
	run = bpf_map_lookup_elem(MAP(runs), &slot);
	if (!run)
		return;
	run->cgroup = id;
	run->pattern = cgroup->pattern;
	bpf_probe_read_kernel(run->cgroup_path, CGROUP_PATH_SIZE, cgroup->path);
	if (bpf_map_update_elem(MAP(cgroups), &id, &slot, ONLY_IF_NEW))
		bpf_map_push_elem(MAP(spares), &slot, 0); /* another exec there was sooner */
}

/* A task that no run follows has exec'd. */
INLINE void greet(struct context *c)
{
	u32 index = bpf_get_smp_processor_id() * LANES + LANE_JOIN, slot, *run;
	struct mm_struct *memory = READ(c->task, mm);
	struct watcher *state = watcher_state();
	struct search *search;
	u64 id;

	c->s = bpf_map_lookup_elem(MAP(scratches), &index);
	if (!c->s || !state)
		return;
	search = &c->s->search;
	search->cgroup = search->found = 0;
	REPEAT(CGROUP_LEVELS, look_at_level, c);
	id = search->cgroup;
	if (!id && !state->tokens)
		return;
	search->from = READ(memory, arg_end);
	search->end = READ(memory, env_end);
	REPEAT(MAX_VARIABLES, read_variable, c);
	if (search->found == FOUND_RUNTIME)
		return;
	slot = search->run;
	if (search->found != FOUND_TOKEN) {
		if (!bpf_map_lookup_elem(MAP(cgroups), &id))
			assign_spare(id, state);
		run = bpf_map_lookup_elem(MAP(cgroups), &id);
		if (!run)
			return;
		slot = *run;
	}
	if (!find_run(c, slot, LANE_JOIN) || !may_join(c))
		return;
	/* A token admits one process, and the rest come by descent. */
	if (search->found != FOUND_TOKEN || !bpf_map_delete_elem(MAP(tokens), search->token))
		admit(c, slot);
}
