#include "graph/scratch.h"

#include "views.h"

#include <ggml-impl.h>

enum { ALIGNMENT = 256 };

struct gg_placement {
    size_t offset, bytes;
    int last_step;
    bool placed;
};

static size_t offset_in(int temporary, const kd_tensor *tensor) {
    return (size_t)((char *)tensor->data - (char *)temporary_address(temporary));
}

/* Temporaries live for a few steps. So they are stacked, and the stack is emptied whenever none is live. */
gg_scratch_plan scratch_plan(const gg_program *program) {
    gg_scratch_plan plan = {.placements = calloc((size_t)program->temporaries + 1, sizeof *plan.placements)};
    GGML_ASSERT(plan.placements && "out of host memory");
    for (int i = 0; i < program->count; i++) {
        for (int j = 0; j < step_tensor_count(&program->steps[i]); j++) {
            const kd_tensor *tensor = &program->steps[i].tensors[j];
            int temporary = temporary_at(tensor->data);
            if (temporary < 0)
                continue;
            struct gg_placement *placement = &plan.placements[temporary];
            placement->last_step = i;
            placement->bytes = MAX(placement->bytes, offset_in(temporary, tensor) + view_bytes(tensor));
        }
    }

    size_t top = 0;
    for (int i = 0, live_until = 0; i < program->count; i++) {
        if (i > live_until)
            top = 0;
        for (int j = 0; j < step_tensor_count(&program->steps[i]); j++) {
            int temporary = temporary_at(program->steps[i].tensors[j].data);
            if (temporary < 0 || plan.placements[temporary].placed)
                continue;
            struct gg_placement *placement = &plan.placements[temporary];
            placement->offset = top;
            placement->placed = true;
            top += GGML_PAD(placement->bytes, ALIGNMENT);
            plan.bytes = MAX(plan.bytes, top);
            live_until = MAX(live_until, placement->last_step);
        }
    }
    return plan;
}

void scratch_apply(gg_scratch_plan plan, gg_program *program, char *scratch) {
    for (int i = 0; scratch && i < program->count; i++) {
        for (int j = 0; j < step_tensor_count(&program->steps[i]); j++) {
            kd_tensor *tensor = &program->steps[i].tensors[j];
            int temporary = temporary_at(tensor->data);
            if (temporary >= 0)
                tensor->data = scratch + plan.placements[temporary].offset + offset_in(temporary, tensor);
        }
    }
    free(plan.placements);
}
