// The wait counters: which registers a wave may not touch yet.
#include "machine/wave.h"

static _Noreturn void fault_on_register(sim_wave *wave, const sim_instruction *instruction, unsigned bit) {
    static const char *const sources[SIM_COUNTERS] = {"global", "LDS", "scalar"};
    const sim_scoreboard *board = &wave->scoreboard;
    const char file = "vas"[bit / SIM_AGPR0];
    const unsigned number = bit % SIM_AGPR0;
    if (!board->writes[bit])
        sim_fault(wave, instruction, SIM_NO_LANE, "%c%u is beyond the kernel's registers", file, number);
    sim_fault(wave, instruction, SIM_NO_LANE, "%c%u is used before the wait for its %s load", file, number,
              sources[board->counter[bit]]);
}

void sim_check_registers(sim_wave *wave, const sim_instruction *instructions) {
    for (const sim_instruction *instruction = instructions; instruction; instruction = instruction->next)
        for (unsigned bit = 0; bit < SIM_REGISTER_BITS; bit++)
            if (sim_set_has(&instruction->touched, bit) && sim_set_has(&wave->scoreboard.forbidden, bit))
                fault_on_register(wave, instruction, bit);
}

void sim_wait(sim_wave *wave, sim_counter counter, uint32_t outstanding) {
    sim_scoreboard *board = &wave->scoreboard;
    sim_queue *queue = &board->queues[counter];
    while (queue->issued - queue->retired > outstanding) {
        const sim_operand *dst = &queue->entries[queue->retired++ % SIM_QUEUE_DEPTH]->dst;
        queue->loads -= dst->dwords != 0;
        for (unsigned bit = sim_first_bit(dst), end = bit + dst->dwords; bit < end; bit++)
            if (--board->writes[bit] == 0)
                board->forbidden.words[bit / 64] &= ~(1ULL << (bit % 64));
    }
}

void sim_issue(sim_wave *wave, sim_counter counter, const sim_step *step) {
    sim_scoreboard *board = &wave->scoreboard;
    sim_queue *queue = &board->queues[counter];
    // The hardware stalls when a counter is full.
    sim_wait(wave, counter, SIM_QUEUE_DEPTH - 1);
    for (unsigned bit = sim_first_bit(&step->dst), end = bit + step->dst.dwords; bit < end; bit++) {
        // Loads of one kind may share a destination, unless they are scalar: those return in any order.
        const bool ordered =
            board->writes[bit] && board->counter[bit] == counter && counter != SIM_SCALAR_COUNTER;
        if (sim_set_has(&board->forbidden, bit) && !ordered)
            fault_on_register(wave, step->instruction, bit);
        sim_set_add(&board->forbidden, bit);
        board->writes[bit]++;
        board->counter[bit] = (uint8_t)counter;
    }
    queue->loads += step->dst.dwords != 0;
    queue->entries[queue->issued++ % SIM_QUEUE_DEPTH] = step;
}
