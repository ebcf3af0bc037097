/* kerndial kernels */
#include "cli.h"

#include <stdio.h>

static void print_kernel(const char *op, const kd_kernel_info *kernel) {
    printf("%-20s %-16s %s | limits: %s", kernel->name, op, kernel->summary,
           kernel->constraints && *kernel->constraints ? kernel->constraints : "none");
    for (int i = 0; i < kernel->param_count; i++) {
        const kd_param_info *param = &kernel->params[i];
        printf(" | %s=%d..%d, default %d: %s", param->name, param->min, param->max, param->fallback,
               param->summary);
    }
    printf("%s\n", kernel->available ? "" : " | not available on this processor");
}

static int list_kernels_of(const session *on, const char *op) {
    kd_kernel_info kernel = {.size = sizeof kernel};
    kd_status status;
    for (int index = 0; (status = api->kernel_info(on->context, op, index, &kernel)) == KD_OK; index++)
        print_kernel(op, &kernel);
    return status == KD_END ? 0 : checked(status);
}

static int list_kernels(session *on, const command_line *line) {
    if (line->word_count > 1)
        return fail_unknown("unexpected '%s': kernels takes one op, or none for all", line->words[1]);
    if (line->word_count)
        return list_kernels_of(on, line->words[0]);
    kd_op_info op = {.size = sizeof op};
    for (int index = 0; api->op_info(index, &op) == KD_OK; index++)
        TRY(list_kernels_of(on, op.name));
    return 0;
}

const command kernels_command = {
    .name = "kernels",
    .summary = "list the kernels that a config can name",
    .operands = "[OP]",
    .flags = WITH(ARCH) | WITH(DEVICE),
    .help = "Lists the kernels of one op, or of all, one a line: its name, its op, what it is, the calls "
            "that it\n"
            "accepts, and each parameter with its range.\n"
            "\n"
            "  kerndial kernels --arch gfx906 gemm_i8\n",
    .run_in_session = list_kernels,
};
