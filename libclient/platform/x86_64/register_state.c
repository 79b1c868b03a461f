#include "libclient/platform/register_state.h"

#include <cpuid.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/memory.h"
#include "libclient/platform/machine.h"

/* The standard form of an XSAVE area: Intel's manual, volume 1, chapter 13. */
enum {
    STATE_LEAF = 0xd,
    FIRST_EXTENDED_PART = 2,
    TILE_DATA_PART = 18,
    PART_COUNT = 32,
    KERNEL_NOTE_OFFSET = 464,
    HEADER_OFFSET = 512,
    LEAST_BYTES = 576,
    ALIGNMENT = 64,
};

enum {
    GET_PERMITTED_PARTS = 0x1022, /* of arch_prctl() */
    REQUEST_PART = 0x1023,
    REMEMBERED_ERAS = 16,
    MOST_LOADER_SIZES = 4,
};

#define PART(number) (UINT64_C(1) << (number))

struct layout {
    uint64_t parts;
    uint32_t offsets[PART_COUNT];
    uint32_t sizes[PART_COUNT];
};

static struct {
    struct layout layouts[REMEMBERED_ERAS];
    volatile unsigned era;
    uint64_t permitted_parts;
    unsigned long *loader_sizes[MOST_LOADER_SIZES];
    size_t loader_size_count;
} state;

/* Which registers this processor has, as a set. */
static uint64_t read_parts(void)
{
    unsigned words[4] = {0};
    unsigned parts = 0;
    if (__get_cpuid(1, &words[0], &words[1], &words[2], &words[3]) && (words[2] & bit_OSXSAVE)) {
        __asm__("xgetbv" : "=a"(parts) : "c"(0) : "edx");
    }
    return parts;
}

static void read_layout(struct layout *layout)
{
    *layout = (struct layout){.parts = read_parts()};
    for (unsigned part = FIRST_EXTENDED_PART; part < PART_COUNT; part++) {
        unsigned unused[2];
        if (layout->parts & PART(part)) {
            __get_cpuid_count(STATE_LEAF, part, &layout->sizes[part], &layout->offsets[part],
                              &unused[0], &unused[1]);
        }
    }
}

static const struct layout *layout_of(unsigned era)
{
    return &state.layouts[era % REMEMBERED_ERAS];
}

static uint32_t size_with(const struct layout *layout, uint64_t parts)
{
    uint32_t size = LEAST_BYTES;
    for (unsigned part = FIRST_EXTENDED_PART; part < PART_COUNT; part++) {
        uint32_t end = layout->offsets[part] + layout->sizes[part];
        size = (parts & PART(part)) && end > size ? end : size;
    }
    return size;
}

/* The loader makes its area with "and $-64, %rsp; sub SIZE(%rip), %rsp". */
static void search_code(const uint8_t *code, const uint8_t *end)
{
    static const uint8_t wanted[] = {0x48, 0x83, 0xe4, 0xc0, 0x48, 0x2b, 0x25};
    while (state.loader_size_count < MOST_LOADER_SIZES &&
           (code = memmem(code, (size_t)(end - code), wanted, sizeof wanted))) {
        int32_t distance = 0;
        code += sizeof wanted;
        memcpy(&distance, code, sizeof distance);
        state.loader_sizes[state.loader_size_count++] =
            (unsigned long *)(code + sizeof distance + distance);
    }
}

static int search_loader(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (size_t i = 0; object->dlpi_addr == _r_debug.r_ldbase && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const uint8_t *code = (const uint8_t *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            search_code(code, code + segment->p_filesz);
        }
    }
    return 0;
}

/* Where the loader cannot be told of more registers, the process can have no others. */
uint64_t register_state_prepare(void)
{
    read_layout(&state.layouts[0]);
    dl_iterate_phdr(search_loader, NULL);
    return state.loader_size_count > 0 ? 0 : read_parts();
}

int register_state_admit(uint64_t needs, struct error *error)
{
    if (needs != 0 && (read_parts() & ~needs)) {
        return REFUSE(error, ENOTSUP,
                      "this node's processor has a larger register state than the one that it was "
                      "taken on, and its libc cannot be told of that");
    }
    return 0;
}

bool register_state_signs_addresses(void)
{
    return false;
}

void register_state_stop_signing(void)
{
}

void register_state_note(void)
{
    machine_syscall(SYS_arch_prctl, GET_PERMITTED_PARTS, (long)&state.permitted_parts, 0, 0);
}

/* It keeps neither tiles nor what lies beyond them, and some general registers in front. */
static void enlarge_loaders_area(const struct layout *layout)
{
    unsigned long needed = size_with(layout, layout->parts & ~PART(TILE_DATA_PART)) + 2 * ALIGNMENT;
    needed -= needed % ALIGNMENT;
    for (size_t i = 0; i < state.loader_size_count; i++) {
        unsigned long *size = state.loader_sizes[i];
        long page = (long)((uintptr_t)size & ~(machine_page_bytes() - 1));
        if (*size < needed && machine_syscall(SYS_mprotect, page, machine_page_bytes(),
                                              PROT_READ | PROT_WRITE, 0) == 0) {
            *size = needed;
        }
    }
}

static bool is_same(const struct layout *first, const struct layout *second)
{
    return memcmp(first, second, sizeof *first) == 0;
}

void register_state_wake(void)
{
    struct layout *layout = &state.layouts[(state.era + 1) % REMEMBERED_ERAS];
    read_layout(layout);
    if (!is_same(layout, layout_of(state.era))) {
        enlarge_loaders_area(layout);
    }
    if (state.permitted_parts & PART(TILE_DATA_PART)) {
        machine_syscall(SYS_arch_prctl, REQUEST_PART, TILE_DATA_PART, 0, 0);
    }
    state.era++;
}

unsigned register_state_era(void)
{
    return state.era;
}

/* It is needed until the handler has returned, so it is never given back. */
static uint8_t *make_area(size_t size)
{
    const long arguments[] = {0,  (long)size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                              -1, 0};
    long start = machine_syscall_of_six(SYS_mmap, arguments);
    if (start < 0) {
        abort(); /* the kernel would restore only part of the registers, and say nothing */
    }
    return (uint8_t *)start;
}

static uint8_t *convert(const uint8_t *old_area, const struct layout *old, const struct layout *now)
{
    uint64_t in_use = 0;
    memcpy(&in_use, old_area + HEADER_OFFSET, sizeof in_use);
    in_use &= now->parts;
    /* The kernel's frames have room for tiles only once the thread has used them. */
    uint64_t parts = (now->parts & ~PART(TILE_DATA_PART)) | in_use;
    uint32_t size = size_with(now, parts);
    const uint32_t end_mark = FP_XSTATE_MAGIC2;
    struct _fpx_sw_bytes note = {
        .magic1 = FP_XSTATE_MAGIC1,
        .extended_size = size + sizeof end_mark,
        .xstate_bv = parts,
        .xstate_size = size,
    };

    uint8_t *area = make_area(note.extended_size);
    memcpy(area, old_area, KERNEL_NOTE_OFFSET);
    memcpy(area + KERNEL_NOTE_OFFSET, &note, sizeof note);
    memcpy(area + HEADER_OFFSET, &in_use, sizeof in_use);
    for (unsigned part = FIRST_EXTENDED_PART; part < PART_COUNT; part++) {
        if (in_use & PART(part)) {
            memcpy(area + now->offsets[part], old_area + old->offsets[part], now->sizes[part]);
        }
    }
    memcpy(area + size, &end_mark, sizeof end_mark);
    if (in_use & PART(TILE_DATA_PART)) {
        __asm__ volatile("xrstor64 (%0)"
                         :
                         : "r"(area), "a"(PART(TILE_DATA_PART)), "d"(0)
                         : "memory");
    }
    return area;
}

void register_state_adapt(ucontext_t *context, unsigned era)
{
    const uint8_t *area =
        context && era != state.era ? (uint8_t *)context->uc_mcontext.fpregs : NULL;
    if (!area) {
        return;
    }
    struct _fpx_sw_bytes note;
    memcpy(&note, area + KERNEL_NOTE_OFFSET, sizeof note);
    const struct layout *now = layout_of(state.era);
    if (note.magic1 == FP_XSTATE_MAGIC1 &&
        (!is_same(layout_of(era), now) || (note.xstate_bv & PART(TILE_DATA_PART)))) {
        context->uc_mcontext.fpregs = (fpregset_t)convert(area, layout_of(era), now);
    }
}
