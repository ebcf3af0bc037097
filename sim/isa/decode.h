// Turns machine code into steps. LLVM's disassembler reads the bits; each family below claims its mnemonics.
#ifndef SIM_DECODE_H
#define SIM_DECODE_H

#include "isa/syntax.h"
#include "machine/code_object.h"

enum { SIM_MAX_STEPS = 24 };

// Never fails: an instruction that cannot run has a `problem`, and one step that reports it.
// Callers serialise these two.
void sim_decode(const sim_code_object *object, uint32_t pc, sim_instruction *instruction, sim_step *steps);
void sim_decode_release(void);

typedef struct sim_decoder {
    const sim_target *target;
    const uint8_t *bytes;
    sim_instruction *instruction;
    sim_step *steps;
    unsigned temps;
} sim_decoder;

// Each says whether the instruction is its own, and takes the modifiers that it understands.
bool sim_decode_control(sim_decoder *decoder, sim_syntax *syntax);
bool sim_decode_global(sim_decoder *decoder, sim_syntax *syntax);
bool sim_decode_lds(sim_decoder *decoder, sim_syntax *syntax);
bool sim_decode_matrix(sim_decoder *decoder, sim_syntax *syntax);
bool sim_decode_cross_lane(sim_decoder *decoder, sim_syntax *syntax);
bool sim_decode_scalar(sim_decoder *decoder, sim_syntax *syntax);
bool sim_decode_vector(sim_decoder *decoder, sim_syntax *syntax);
bool sim_decode_dual(sim_decoder *decoder, sim_syntax *x, sim_syntax *y);

// Takes a DPP control, if there is one, and replaces `source` by its permutation. Lanes that must keep
// their old result are then 0 in `enabled`, which stays absent if there can be none.
void sim_decode_dpp(sim_decoder *decoder, sim_syntax *syntax, sim_operand *source, sim_operand *enabled);

void sim_emit(sim_decoder *decoder, sim_step step);
// For a step whose destination arrives later.
void sim_emit_memory(sim_decoder *decoder, sim_step step);
void sim_refuse(sim_decoder *decoder, const char *problem, const char *detail);
sim_operand sim_temporary(sim_decoder *decoder, unsigned dwords);
sim_operand sim_source(const sim_decoder *decoder, const sim_term *term, sim_type type);
sim_operand sim_destination(const sim_decoder *decoder, const sim_term *term, sim_type type);
// Classes the instruction as vector ALU work that takes `passes` times as long as the quickest.
void sim_charge_valu(sim_decoder *decoder, unsigned passes);

static inline sim_operand sim_constant(uint64_t value) {
    return (sim_operand){.kind = SIM_CONSTANT, .dwords = 1, .value = value};
}

#endif
