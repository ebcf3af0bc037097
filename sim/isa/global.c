// Global, flat, scratch and scalar memory instructions. src[0] and src[1] add up to the address, and src[2]
// is the data.
#include "isa/access.h"
#include "isa/vector.h"
#include "machine/tally.h"

#include <inttypes.h>

static _Noreturn void fault_outside(sim_wave *wave, const sim_step *step, int lane, uint64_t address) {
    static const char *const verbs[SIM_ACCESS_KINDS] = {"read", "write", "update"};
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the decoder sets no other kind
    const char *verb = verbs[step->access.kind];
    const sim_extent *near = sim_memory_near(address);
    if (!near)
        sim_fault(wave, step->instruction, lane, "%s of %u bytes at 0x%" PRIx64 ", outside every allocation",
                  verb, step->access.bytes, address);
    if (near->device != wave->group->run->launch->device)
        sim_fault(wave, step->instruction, lane, "%s of memory that belongs to device %d", verb,
                  near->device);
    sim_fault(wave, step->instruction, lane,
              "%s of %u bytes at offset %" PRId64 ", outside an allocation of %" PRIu64 " bytes", verb,
              step->access.bytes, (int64_t)(address - near->address), near->bytes);
}

static sim_window find_window(sim_wave *wave, const sim_step *step, int lane, uint64_t address,
                              unsigned bytes) {
    const sim_run *run = wave->group->run;
    const sim_extent *near = sim_memory_near(address);
    if (near && near->device == run->launch->device &&
        sim_range_holds(near->address, near->bytes, address, bytes))
        return sim_memory_window(address, bytes);
    for (size_t i = 0; step->access.kind == SIM_READ && i < SIM_SEGMENTS; i++)
        if (sim_range_holds(run->segments[i].address, run->segments[i].bytes, address, bytes))
            return run->segments[i];
    fault_outside(wave, step, lane, address);
}

static bool is_private(uint64_t address) {
    return address >> 32 == SIM_PRIVATE_BASE >> 32;
}

static uint8_t *find_scratch(sim_wave *wave, const sim_step *step, size_t lane, uint32_t offset) {
    const uint32_t size = wave->group->run->launch->kernel->descriptor.scratch_bytes;
    if (!sim_range_holds(0, size, offset, step->access.bytes))
        sim_fault(wave, step->instruction, (int)lane,
                  "access of %u bytes at %u, outside the %u bytes of scratch memory", step->access.bytes,
                  offset, size);
    return wave->scratch + (lane * size) + offset;
}

// A card interleaves the lanes' scratch memory by dwords, and gives each wave a range of its own.
static void swizzle_scratch(const sim_wave *wave, uint64_t *addresses) {
    const uint64_t serial =
        ((uint64_t)wave->group->id[0] + ((uint64_t)wave->group->id[1] << 10)) * SIM_MAX_WAVES + wave->index;
    const uint64_t base = SIM_PRIVATE_BASE + (serial * sizeof wave->scratch);
    for (size_t lane = 0; lane < wave->lanes; lane++)
        if (is_private(addresses[lane]))
            addresses[lane] = base + (4 * (((uint32_t)addresses[lane] / 4 * wave->lanes) + lane));
}

static void compute_addresses(sim_wave *wave, const sim_step *step, uint64_t *addresses) {
    const uint64_t base = sim_read_scalar(wave, &step->src[1]) + (uint64_t)(int64_t)step->access.offsets[0];
    const uint32_t *rows = sim_row(wave, step->src[0].reg);
    const uint32_t high_bits = step->src[0].dwords == 2 ? UINT32_MAX : 0;
    SIM_EVERY_LANE(lane, wave) {
        addresses[lane] = base + (rows[lane] | (uint64_t)(rows[lane + SIM_LANES] & high_bits) << 32);
    }
}

SIM_INLINE void transfer(sim_wave *wave, const sim_step *step, const uint64_t *addresses, unsigned bytes,
                         sim_access_kind kind) {
    const sim_access access = step->access;
    const bool has_sram_ecc = sim_target_of(wave)->sram_ecc;
    uint32_t *cells = sim_row(wave, kind == SIM_READ ? step->dst.reg : step->src[2].reg);
    sim_window window = {0};
    uint64_t starts = 0; // how many addresses in the window an access may begin at
    SIM_FOR_LANES(lane, sim_exec(wave)) {
        uint8_t *memory;
        if (window.host && addresses[lane] - window.address < starts) {
            memory = window.host + (addresses[lane] - window.address);
        } else if (is_private(addresses[lane])) {
            memory = find_scratch(wave, step, lane, (uint32_t)addresses[lane]);
        } else {
            window = find_window(wave, step, (int)lane, addresses[lane], bytes);
            starts = window.bytes - bytes + 1;
            memory = window.host + (addresses[lane] - window.address);
        }
        if (kind == SIM_READ)
            sim_load_lane(cells + lane, memory, bytes, access, has_sram_ecc);
        else if (kind == SIM_WRITE)
            sim_store_lane(memory, cells + lane, bytes, access);
        else
            sim_atomic_lane(wave, step, lane, memory, &step->src[2]);
    }
}

static void access_lanes(sim_wave *wave, const sim_step *step, uint64_t *addresses) {
    const bool releases = step->access.kind == SIM_ATOMIC && sim_atomic_releases(wave);
    if (step->dst.kind != SIM_ABSENT || wave->generation < 10)
        sim_issue(wave, SIM_GLOBAL_COUNTER, step);
    else
        wave->has_uncounted_stores = true;
    if (step->access.kind == SIM_READ) {
        SIM_WITH_WIDTH(step->access.bytes, transfer(wave, step, addresses, bytes, SIM_READ))
    } else if (step->access.kind == SIM_WRITE) {
        SIM_WITH_WIDTH(step->access.bytes, transfer(wave, step, addresses, bytes, SIM_WRITE))
    } else {
        transfer(wave, step, addresses, step->access.bytes, SIM_ATOMIC);
    }
    sim_note_access(wave, step, addresses, sim_exec(wave));
    if (step->access.kind == SIM_ATOMIC && sim_exec(wave))
        sim_note_atomic(wave, releases);
    if (wave->tally) {
        swizzle_scratch(wave, addresses);
        sim_tally_global(wave, step, addresses, sim_exec(wave));
    }
}

static void run_vector(sim_wave *wave, const sim_step *step) {
    uint64_t addresses[SIM_LANES];
    compute_addresses(wave, step, addresses);
    access_lanes(wave, step, addresses);
}

// src[1] is the descriptor. It and the scalar offset, in `carry`, count the bytes of a whole wave.
static void run_buffer(sim_wave *wave, const sim_step *step) {
    const uint64_t base = sim_read_scalar(wave, &step->src[1]);
    if (!is_private(base))
        sim_fault(wave, step->instruction, SIM_NO_LANE, "buffers are simulated only for scratch memory");
    const uint32_t wave_offset = (uint32_t)(base + sim_read_scalar(wave, &step->carry));
    const uint32_t offset = (wave_offset / wave->lanes) + (uint32_t)step->access.offsets[0];
    const uint32_t *offsets = sim_operand_rows(wave, &step->src[0], 0);
    uint64_t addresses[SIM_LANES];
    for (size_t lane = 0; lane < wave->lanes; lane++)
        addresses[lane] = SIM_PRIVATE_BASE + (uint32_t)(offset + offsets[lane]);
    access_lanes(wave, step, addresses);
}

static void run_scalar(sim_wave *wave, const sim_step *step) {
    const unsigned bytes = step->access.bytes;
    const uint64_t base = sim_read_scalar(wave, &step->src[0]);
    const uint64_t offset = sim_read_scalar(wave, &step->src[1]);
    const uint64_t immediate = (uint64_t)(int64_t)step->access.offsets[0];
    const uint64_t address = base + offset + immediate;
    // The manuals have the bits dropped from each term, not from the sum.
    if ((base | offset | immediate) % MIN(bytes, 4))
        sim_fault(wave, step->instruction, SIM_NO_LANE,
                  "misaligned scalar load, whose low address bits the hardware drops");
    sim_issue(wave, SIM_SCALAR_COUNTER, step);
    // The compiler reads a uniform byte or half as the aligned dword around it, which cannot cross a page.
    const sim_window window = find_window(wave, step, SIM_NO_LANE, address, bytes == 4 ? 1 : bytes);
    const uint8_t *memory = window.host + (address - window.address);
    if (bytes < 4)
        sim_load_lane(&wave->s[step->dst.reg], memory, bytes, step->access, false);
    else
        memcpy(&wave->s[step->dst.reg], memory, bytes);
    sim_note_access(wave, step, &address, 1);
    if (wave->tally)
        sim_tally_global(wave, step, &address, 1);
}

static void take_cache_policy(sim_syntax *syntax) {
    static const char *const policies[] = {"glc", "slc", "dlc", "scc", "sc0",
                                           "sc1", "nt",  "nv",  "th",  "scope"};
    for (size_t i = 0; i < SIM_COUNT_OF(policies); i++)
        sim_take(syntax, policies[i]);
}

static bool decode_scalar_load(sim_decoder *decoder, sim_syntax *syntax) {
    sim_step step = {.run = run_scalar, .access = {.kind = SIM_READ}, .dst = syntax->terms[0].operand};
    if (!sim_parse_data_type(syntax, &step.access) || step.dst.kind != SIM_SCALAR)
        return false;
    step.src[0] = syntax->terms[1].operand;
    step.src[1] = syntax->terms[2].operand;
    step.access.offsets[0] = (int32_t)sim_take_number(syntax, "offset", 0);
    take_cache_policy(syntax);
    sim_emit_memory(decoder, step);
    decoder->instruction->class = KDSIM_SCALAR_LOAD;
    return true;
}

static bool parse_verb(sim_syntax *syntax, sim_access *access) {
    if (sim_rename(syntax, "global_atomic_", "")) {
        access->kind = SIM_ATOMIC;
        return sim_parse_atomic(syntax, access);
    }
    access->kind = sim_rename(syntax, "global_store_", "") ? SIM_WRITE : SIM_READ;
    return (access->kind == SIM_WRITE || sim_rename(syntax, "global_load_", "")) &&
           sim_parse_data_type(syntax, access);
}

static void bind_buffer(sim_syntax *syntax, sim_step *step) {
    step->run = run_buffer;
    *(step->access.kind == SIM_READ ? &step->dst : &step->src[2]) = syntax->terms[0].operand;
    step->src[0] = syntax->terms[1].operand;
    step->src[1] = syntax->terms[2].operand;
    step->carry = syntax->terms[3].operand;
    sim_take(syntax, "offen");
}

static void bind_global(const sim_syntax *syntax, sim_step *step) {
    step->run = run_vector;
    const sim_term *term = syntax->terms;
    if (step->access.kind == SIM_READ || syntax->count == 4)
        step->dst = term++->operand;
    step->src[0] = term++->operand;
    if (step->access.kind != SIM_READ)
        step->src[2] = term++->operand;
    step->src[1] = term->operand;
}

bool sim_decode_global(sim_decoder *decoder, sim_syntax *syntax) {
    if (strncmp(syntax->name, "s_load_", strlen("s_load_")) == 0)
        return sim_rename(syntax, "s_load_", "") && decode_scalar_load(decoder, syntax);
    // A flat address is global or private here, as no instruction that yields the LDS aperture is known.
    if (sim_rename(syntax, "flat_", "global_"))
        syntax->terms[syntax->count++] = (sim_term){0};
    const bool is_buffer = sim_rename(syntax, "buffer_load_", "global_load_") ||
                           sim_rename(syntax, "buffer_store_", "global_store_");
    sim_step step = {0};
    if (!parse_verb(syntax, &step.access))
        return false;
    if (is_buffer)
        bind_buffer(syntax, &step);
    else
        bind_global(syntax, &step);
    step.access.offsets[0] = (int32_t)sim_take_number(syntax, "offset", 0);
    take_cache_policy(syntax);
    sim_emit_memory(decoder, step);
    decoder->instruction->class = step.access.kind == SIM_READ ? KDSIM_GLOBAL_LOAD : KDSIM_GLOBAL_STORE;
    return true;
}
