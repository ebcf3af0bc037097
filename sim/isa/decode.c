#include "isa/decode.h"

#include "machine/wave.h"

#include <llvm-c/Disassembler.h>
#include <llvm-c/Target.h>
#include <stdio.h>

static LLVMDisasmContextRef disassemblers[SIM_TARGETS];

static LLVMDisasmContextRef disassembler_for(const sim_target *target) {
    LLVMDisasmContextRef *context = &disassemblers[target - sim_targets];
    if (!*context) {
        LLVMInitializeAMDGPUTargetInfo();
        LLVMInitializeAMDGPUTargetMC();
        LLVMInitializeAMDGPUDisassembler();
        // Register halves are then spelt v0.l and v0.h, whichever way the compiler thought of them.
        const char *features = target->generation >= 11 ? "+real-true16" : "";
        *context =
            LLVMCreateDisasmCPUFeatures("amdgcn-amd-amdhsa", target->name, features, NULL, 0, NULL, NULL);
    }
    return *context;
}

void sim_decode_release(void) {
    for (size_t i = 0; i < SIM_TARGETS; i++) {
        if (disassemblers[i])
            LLVMDisasmDispose(disassemblers[i]);
        disassemblers[i] = NULL;
    }
}

static void touch(sim_instruction *instruction, const sim_operand *operand) {
    const bool is_tracked = (operand->kind == SIM_VECTOR && operand->reg < SIM_TEMP0) ||
                            (operand->kind == SIM_SCALAR && operand->reg < SIM_SCC);
    for (unsigned i = 0; is_tracked && i < operand->dwords; i++)
        sim_set_add(&instruction->touched, sim_first_bit(operand) + i);
}

static void append(sim_decoder *decoder, sim_step *step) {
    sim_instruction *instruction = decoder->instruction;
    if (instruction->step_count == SIM_MAX_STEPS) {
        sim_refuse(decoder, "too many modifiers", "");
        return;
    }
    for (size_t i = 0; i < SIM_COUNT_OF(step->src); i++)
        touch(instruction, &step->src[i]);
    touch(instruction, &step->carry);
    step->instruction = instruction;
    decoder->steps[instruction->step_count++] = *step;
}

void sim_emit(sim_decoder *decoder, sim_step step) {
    touch(decoder->instruction, &step.dst);
    append(decoder, &step);
}

void sim_emit_memory(sim_decoder *decoder, sim_step step) {
    decoder->instruction->ends_block = step.dst.kind != SIM_ABSENT;
    append(decoder, &step);
}

void sim_refuse(sim_decoder *decoder, const char *problem, const char *detail) {
    sim_instruction *instruction = decoder->instruction;
    if (!instruction->problem[0])
        (void)snprintf(instruction->problem, sizeof instruction->problem, "%s%.48s", problem, detail);
}

sim_operand sim_temporary(sim_decoder *decoder, unsigned dwords) {
    if (decoder->temps + dwords > SIM_TEMPS) {
        sim_refuse(decoder, "too many modifiers", "");
        decoder->temps = 0;
    }
    decoder->temps += dwords;
    return (sim_operand){.kind = SIM_VECTOR,
                         .dwords = (uint8_t)dwords,
                         .reg = (uint16_t)(SIM_TEMP0 + decoder->temps - dwords)};
}

sim_operand sim_source(const sim_decoder *decoder, const sim_term *term, sim_type type) {
    return sim_typed_operand(term, type, decoder->target->wave_size);
}

sim_operand sim_destination(const sim_decoder *decoder, const sim_term *term, sim_type type) {
    sim_operand operand = sim_source(decoder, term, type);
    if (term->spelling == SIM_NULL) {
        operand.kind = SIM_SCALAR;
        operand.reg = SIM_SINK;
    }
    return operand;
}

// A gfx9 SIMD is 16 lanes wide and an RDNA SIMD 32.
void sim_charge_valu(sim_decoder *decoder, unsigned passes) {
    decoder->instruction->class = KDSIM_VALU;
    decoder->instruction->cycles = (uint16_t)(passes * (sim_is_rdna(decoder->target) ? 1 : 4));
}

static void refuse_leftovers(sim_decoder *decoder, const sim_syntax *syntax) {
    for (size_t i = 0; i < SIM_MAX_MODIFIERS; i++)
        if (syntax->modifiers[i])
            sim_refuse(decoder, "unknown operand or modifier ", syntax->modifiers[i]);
}

static bool decode_single(sim_decoder *decoder, sim_syntax *syntax) {
    static bool (*const families[])(sim_decoder *, sim_syntax *) = {
        sim_decode_control,    sim_decode_global, sim_decode_lds,    sim_decode_matrix,
        sim_decode_cross_lane, sim_decode_scalar, sim_decode_vector,
    };
    for (size_t i = 0; i < SIM_COUNT_OF(families); i++) {
        sim_syntax attempt = *syntax;
        if (families[i](decoder, &attempt)) {
            *syntax = attempt;
            return true;
        }
    }
    return false;
}

static void decode_text(sim_decoder *decoder, char *text) {
    sim_syntax first;
    sim_syntax second = {0};
    char *separator = strstr(text, " :: ");
    if (separator) {
        *separator = '\0';
        sim_parse(&second, separator + strlen(" :: "));
    }
    sim_parse(&first, text);
    if (!(separator ? sim_decode_dual(decoder, &first, &second) : decode_single(decoder, &first)))
        sim_refuse(decoder, "unknown instruction ", first.name);
    refuse_leftovers(decoder, &first);
    refuse_leftovers(decoder, &second);
}

static void report_problem(sim_wave *wave, const sim_step *step) {
    sim_fault(wave, step->instruction, SIM_NO_LANE, "%s", step->instruction->problem);
}

void sim_decode(const sim_code_object *object, uint32_t pc, sim_instruction *instruction, sim_step *steps) {
    *instruction = (sim_instruction){.pc = pc, .operations = 1};
    sim_decoder decoder = {object->target, object->image + pc, instruction, steps, 0};
    LLVMDisasmContextRef disassembler = disassembler_for(object->target);
    char text[sizeof instruction->text] = "";
    if (disassembler)
        instruction->bytes = (uint32_t)LLVMDisasmInstruction(disassembler, object->image + pc,
                                                             object->code_end - pc, pc, text, sizeof text);
    if (instruction->bytes) {
        (void)snprintf(instruction->text, sizeof instruction->text, "%s", text + strspn(text, " \t"));
        decode_text(&decoder, text);
    } else {
        uint32_t word;
        memcpy(&word, decoder.bytes, sizeof word);
        instruction->bytes = sizeof word;
        (void)snprintf(instruction->text, sizeof instruction->text, ".long 0x%08x", word);
        sim_refuse(&decoder, "not an instruction of ", object->target->name);
    }
    instruction->ends_block |= pc + instruction->bytes >= object->code_end;
    if (instruction->problem[0]) {
        instruction->touched = (sim_register_set){0};
        instruction->ends_block = true;
        instruction->step_count = 1;
        steps[0] = (sim_step){.run = report_problem, .instruction = instruction};
    }
}
