/* Finds series of writes among a frame's records, for write_series.py. The frame may be hostile. */
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;
typedef int64_t s64;

#include "records.h"

#define PAUSE 1000000 /* nanoseconds; a timeline draws a series as one stretch */

struct write {
	u32 size; /* of what follows `unused` */
	u32 unused;
	struct io_record io;
};

struct place {
	s64 offset;
	s64 number; /* among the records that were taken */
};

struct series {
	struct place first, second, last;
	s64 count;
	s64 start, end; /* of its bytes in `bodies` */
};

struct stretch {
	struct place end;
	s64 count;
	struct series series[];
};

/* Whether the record is a whole call that put all its bytes at a known place. */
static int read_write(const u8 *data, s64 offset, s64 limit, struct write *write)
{
	const struct io_record *io = &write->io;

	if (limit - offset < (s64)sizeof(*write))
		return 0;
	memcpy(write, data + offset, sizeof(*write));
	return io->header.kind == KIND_WRITE && !(io->header.flags & ~FLAG_APPEND) &&
	       io->position >= 0 && !io->at && !io->slack && io->header.result == (s64)io->length &&
	       write->size == sizeof(*io) + (u64)io->length &&
	       (((s64)write->size + 15) & ~7) <= limit - offset;
}

static s64 step(const struct write *write)
{
	return ((s64)write->size + 15) & ~7;
}

static int continues(const struct io_record *io, const struct io_record *last)
{
	return io->header.flags == last->header.flags && io->header.pid == last->header.pid &&
	       io->header.tid == last->header.tid && io->fd == last->fd &&
	       (u64)io->position == (u64)last->position + last->length &&
	       io->header.time - last->header.time <= PAUSE;
}

static struct series *series_of(const u8 *data, struct stretch *found, const struct write *write)
{
	for (struct series *each = found->series; each < found->series + found->count; each++) {
		struct write first;

		memcpy(&first, data + each->first.offset, sizeof(first));
		if (!memcmp(&first.io.file, &write->io.file, sizeof(struct file_id)))
			return each;
	}
	return NULL;
}

/* Takes records for as long as each continues its file. */
static void take(const u8 *data, s64 limit, struct stretch *found, s64 most)
{
	struct write write, last;

	while (read_write(data, found->end.offset, limit, &write)) {
		struct series *own = series_of(data, found, &write);

		if (own) {
			memcpy(&last, data + own->last.offset, sizeof(last));
			if (!continues(&write.io, &last.io))
				return;
		} else if (found->count < most) {
			own = &found->series[found->count++];
			*own = (struct series){ .first = found->end };
		} else {
			return;
		}
		if (++own->count == 2)
			own->second = found->end;
		own->last = found->end;
		own->end += write.io.length;
		found->end.offset += step(&write);
		found->end.number++;
	}
}

/* `found` has room for `most` series, and `bodies` for `limit` bytes. Each series gets the bytes
 * of the writes between its first and its last. Returns the length of the longest.
 */
s64 find_series(const u8 *data, s64 offset, s64 limit, struct stretch *found, s64 most, u8 *bodies)
{
	struct write write;
	s64 longest = 0, used = 0;

	found->end = (struct place){ .offset = offset };
	found->count = 0;
	take(data, limit, found, most);
	for (struct series *each = found->series; each < found->series + found->count; each++) {
		s64 size = each->end;

		each->start = each->end = used;
		used += size;
		longest = each->count > longest ? each->count : longest;
	}
	for (; offset < found->end.offset; offset += step(&write)) {
		memcpy(&write, data + offset, sizeof(write));
		struct series *own = series_of(data, found, &write);

		if (offset != own->first.offset && offset != own->last.offset) {
			memcpy(bodies + own->end, data + offset + sizeof(write), write.io.length);
			own->end += write.io.length;
		}
	}
	return longest;
}
