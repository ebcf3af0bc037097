// LDS instructions. src[0] is the address, and src[1] and src[2] are the data of the two parts.
#include "isa/access.h"
#include "isa/vector.h"
#include "machine/tally.h"

// The addresses are kept, since a load may overwrite them and the race detector may need them again.
static const sim_lds_request *issue(sim_wave *wave, const sim_step *step) {
    sim_lds_request *request =
        &wave->lds_requests[wave->scoreboard.queues[SIM_LDS_COUNTER].issued % SIM_QUEUE_DEPTH];
    sim_issue(wave, SIM_LDS_COUNTER, step);
    request->lanes = sim_exec(wave);
    memcpy(request->bases, sim_row(wave, step->src[0].reg), sizeof request->bases);
    return request;
}

static void check_bounds(sim_wave *wave, const sim_step *step, const sim_lds_request *request,
                         uint32_t offset) {
    const uint32_t size = wave->group->lds_bytes;
    uint32_t highest = 0;
    SIM_EVERY_LANE(i, wave) {
        highest = MAX(highest, request->bases[i] + offset);
    }
    if (sim_range_holds(0, size, highest, step->access.bytes))
        return;
    SIM_FOR_LANES(lane, request->lanes) {
        const uint32_t address = request->bases[lane] + offset;
        if (!sim_range_holds(0, size, address, step->access.bytes))
            sim_fault(wave, step->instruction, (int)lane,
                      "access of %u bytes at %u, outside the %u bytes of LDS", step->access.bytes, address,
                      size);
    }
}

static void check_alignment(sim_wave *wave, const sim_step *step, const sim_lds_request *request,
                            uint32_t offset) {
    const unsigned alignment = step->access.bytes == 8 ? 8 : 16;
    SIM_FOR_LANES(lane, request->lanes) {
        if ((request->bases[lane] + offset) % alignment)
            sim_fault(wave, step->instruction, (int)lane, "LDS access of %u bytes that is not aligned to %u",
                      step->access.bytes, alignment);
    }
}

SIM_INLINE void transfer(sim_wave *wave, const sim_step *step, const sim_lds_request *request, unsigned part,
                         unsigned bytes) {
    const sim_access access = step->access;
    const uint32_t offset = (uint32_t)step->access.offsets[part];
    uint8_t *lds = wave->group->lds;
    if (access.kind == SIM_READ && bytes == 16 && request->lanes == wave->all_lanes) {
        uint32_t *cells = sim_row(wave, step->dst.reg);
        for (size_t lane = 0, lanes = wave->lanes; lane < lanes; lane += 4) {
            const uint32_t *bases = request->bases + lane;
            sim_load_four_lanes(cells + lane,
                                (const uint8_t *[]){&lds[bases[0] + offset], &lds[bases[1] + offset],
                                                    &lds[bases[2] + offset], &lds[bases[3] + offset]});
        }
    } else if (access.kind == SIM_READ) {
        const bool has_sram_ecc = sim_target_of(wave)->sram_ecc;
        uint32_t *cells = sim_row(wave, step->dst.reg + (part * bytes / 4));
        SIM_FOR_LANES(lane, request->lanes) {
            sim_load_lane(cells + lane, &lds[request->bases[lane] + offset], bytes, access, has_sram_ecc);
        }
    } else if (access.kind == SIM_WRITE) {
        const uint32_t *cells = sim_row(wave, step->src[1 + part].reg);
        SIM_FOR_LANES(lane, request->lanes) {
            sim_store_lane(&lds[request->bases[lane] + offset], cells + lane, bytes, access);
        }
    } else {
        SIM_FOR_LANES(lane, request->lanes) {
            sim_atomic_lane(wave, step, lane, &lds[request->bases[lane] + offset], &step->src[1]);
        }
    }
}

static void run_access(sim_wave *wave, const sim_step *step) {
    const sim_lds_request *request = issue(wave, step);
    for (unsigned part = 0; part < step->access.parts; part++) {
        check_bounds(wave, step, request, (uint32_t)step->access.offsets[part]);
        if (step->access.bytes > 4 && sim_target_of(wave)->aligns_lds)
            check_alignment(wave, step, request, (uint32_t)step->access.offsets[part]);
    }
    sim_lds_claim(wave);
    for (unsigned part = 0; part < step->access.parts; part++) {
        SIM_WITH_WIDTH(step->access.bytes, transfer(wave, step, request, part, bytes))
    }
    if (wave->tally)
        sim_tally_lds(wave, &step->access, request);
}

static void finish_permutation(sim_wave *wave, const sim_step *step, const sim_lds_request *request) {
    sim_write_active(wave, &step->dst, wave->result);
    if (wave->tally)
        sim_tally_lds(wave, &step->access, request);
}

static unsigned addressed_lane(const sim_wave *wave, const sim_step *step, const sim_lds_request *request,
                               size_t lane) {
    return (request->bases[lane] + (uint32_t)step->access.offsets[0]) / 4 & (wave->lanes - 1);
}

// An inactive lane reads as zero.
static void run_gather(sim_wave *wave, const sim_step *step) {
    const sim_lds_request *request = issue(wave, step);
    const uint32_t *data = sim_row(wave, step->src[1].reg);
    for (size_t lane = 0; lane < wave->lanes; lane++) {
        const unsigned source = addressed_lane(wave, step, request, lane);
        wave->result[lane] = request->lanes >> source & 1 ? data[source] : 0;
    }
    finish_permutation(wave, step, request);
}

static void run_scatter(sim_wave *wave, const sim_step *step) {
    const sim_lds_request *request = issue(wave, step);
    memset(wave->result, 0, sizeof wave->result);
    SIM_FOR_LANES(lane, request->lanes) {
        wave->result[addressed_lane(wave, step, request, lane)] = sim_row(wave, step->src[1].reg)[lane];
    }
    finish_permutation(wave, step, request);
}

static void run_swizzle(sim_wave *wave, const sim_step *step) {
    const sim_lds_request *request = issue(wave, step);
    for (size_t lane = 0; lane < wave->lanes; lane++) {
        const uint8_t source = (uint8_t)step->instruction->source_lane[lane];
        wave->result[lane] = request->lanes >> source & 1 ? request->bases[source] : 0;
    }
    finish_permutation(wave, step, request);
}

// The pattern is the instruction's first 16 bits; the disassembly has five ways to write it.
static void decode_swizzle(sim_decoder *decoder, sim_syntax *syntax) {
    enum { QUAD_MODE = 0x8000, ROTATE_MODE = 0xc000 };
    const unsigned pattern = decoder->bytes[0] | (unsigned)decoder->bytes[1] << 8;
    if (pattern < ROTATE_MODE)
        sim_take(syntax, "offset");
    for (unsigned lane = 0; lane < SIM_LANES; lane++) {
        const unsigned in_quad = (lane & ~3U) + (pattern >> (lane % 4 * 2) & 3);
        const unsigned masked = (lane & 32) + ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
        decoder->instruction->source_lane[lane] = (int8_t)(pattern & QUAD_MODE ? in_quad : masked);
    }
}

static bool decode_access(sim_syntax *syntax, sim_access *access, bool *has_result) {
    const bool strided = sim_rename(syntax, "2st64_", "2_");
    access->parts = sim_rename(syntax, "read2_", "read_") || sim_rename(syntax, "write2_", "write_") ? 2 : 1;
    if (sim_rename(syntax, "ds_read_", ""))
        access->kind = SIM_READ;
    else
        access->kind = sim_rename(syntax, "ds_write_", "") ? SIM_WRITE : SIM_ATOMIC;
    *has_result = access->kind == SIM_READ || sim_rename(syntax, "_rtn", "");
    if (access->kind == SIM_ATOMIC)
        return sim_rename(syntax, "ds_", "") && sim_parse_atomic(syntax, access);
    if (!sim_parse_data_type(syntax, access))
        return false;
    if (access->parts == 2) {
        const long unit = strided ? 64L * access->bytes : access->bytes;
        access->offsets[0] = (int32_t)(unit * sim_take_number(syntax, "offset0", 0));
        access->offsets[1] = (int32_t)(unit * sim_take_number(syntax, "offset1", 0));
    }
    return true;
}

bool sim_decode_lds(sim_decoder *decoder, sim_syntax *syntax) {
    if (strncmp(syntax->name, "ds_", strlen("ds_")) != 0)
        return false;
    sim_step step = {.run = run_access, .access = {.kind = SIM_READ}};
    bool has_result = true;
    if (strcmp(syntax->name, "ds_swizzle_b32") == 0) {
        step.run = run_swizzle;
        decode_swizzle(decoder, syntax);
    } else if (strcmp(syntax->name, "ds_bpermute_b32") == 0) {
        step.run = run_gather;
    } else if (strcmp(syntax->name, "ds_permute_b32") == 0) {
        step.run = run_scatter;
    } else if (!decode_access(syntax, &step.access, &has_result)) {
        return false;
    }
    if (step.run != run_swizzle && step.access.parts < 2)
        step.access.offsets[0] = (int32_t)sim_take_number(syntax, "offset", 0);
    if (has_result)
        step.dst = syntax->terms[0].operand;
    for (size_t term = has_result, i = 0; term < syntax->count && i < SIM_COUNT_OF(step.src); term++, i++)
        step.src[i] = syntax->terms[term].operand;
    sim_emit_memory(decoder, step);
    decoder->instruction->class = KDSIM_LDS;
    return true;
}
