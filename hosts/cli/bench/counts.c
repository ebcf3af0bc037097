/* What bench reports for a simulated device: counts, and never a time. docs/simulator.md defines them. */
#include "bench/table.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <kdsim.h>
#include <string.h>

/* Beyond these, simulating every workgroup would take more than a few seconds. */
static const uint64_t most_operations = 1u << 27, most_row_bytes = 8u << 20;
enum { DEFAULT_SAMPLE = 4 };

typedef struct count {
    const char *name;
    uint64_t value;
} count;

static void print_group(const table *to, const char *title, const count *counts, int length) {
    printf(to->json ? ", \"%s\": {" : "    %-23s", title);
    for (int i = 0; i < length; i++) {
        if (to->json)
            printf("%s\"%s\": %" PRIu64, i ? ", " : "", counts[i].name, counts[i].value);
        else
            printf(" %s=%" PRIu64, counts[i].name, counts[i].value);
    }
    putchar(to->json ? '}' : '\n');
}

#define GROUP(title, ...) \
    print_group(to, title, (const count[]){__VA_ARGS__}, COUNT(((const count[]){__VA_ARGS__})))

static void print_instructions(const table *to, const char *title, const uint64_t *of) {
    GROUP(title, {"dot", of[KDSIM_DOT]}, {"matrix", of[KDSIM_MATRIX]}, {"valu", of[KDSIM_VALU]},
          {"salu", of[KDSIM_SALU]}, {"scalar_load", of[KDSIM_SCALAR_LOAD]}, {"lds", of[KDSIM_LDS]},
          {"load", of[KDSIM_GLOBAL_LOAD]}, {"store", of[KDSIM_GLOBAL_STORE]}, {"control", of[KDSIM_CONTROL]});
}

static void print_cycles(const table *to, const char *title, const kdsim_work *work) {
    GROUP(title, {"matrix", work->matrix_cycles}, {"valu", work->valu_cycles}, {"lds", work->lds_cycles});
}

static void print_launch(const table *to, const kdsim_counts *launch) {
    const kdsim_work *total = &launch->total;
    const uint64_t *loads = total->global.loads;
    printf(to->json ? "{\"function\": \"%s\"" : "  %s\n", launch->kernel);
    GROUP("grid", {"workgroups", launch->workgroups}, {"simulated", launch->workgroups_run},
          {"waves", launch->waves}, {"wave_size", launch->wave_size},
          {"compute_units", launch->compute_units});
    GROUP("registers", {"vgprs", launch->vgprs}, {"agprs", launch->agprs}, {"sgprs", launch->sgprs});
    GROUP("occupancy", {"waves_per_simd", launch->waves_per_simd}, {"lds_bytes", launch->lds_bytes});
    print_instructions(to, "instructions", total->instructions);
    print_instructions(to, "main_loop_instructions", launch->main_loop.instructions);
    print_cycles(to, "busy_cycles", total);
    print_cycles(to, "main_loop_busy_cycles", &launch->main_loop);
    GROUP("memory", {"bytes_read", total->global.bytes_read},
          {"line_bytes_read", total->global.line_bytes_read}, {"bytes_written", total->global.bytes_written});
    GROUP("loads_by_width", {"1", loads[KDSIM_WIDTH_1]}, {"2", loads[KDSIM_WIDTH_2]},
          {"4", loads[KDSIM_WIDTH_4]}, {"8", loads[KDSIM_WIDTH_8]}, {"12", loads[KDSIM_WIDTH_12]},
          {"16", loads[KDSIM_WIDTH_16]});
    GROUP("overlap", {"max_loads_in_flight", launch->max_loads_in_flight},
          {"math_under_load", total->math_under_load});
    GROUP("lds", {"bytes_read", total->lds_bytes_read}, {"bytes_written", total->lds_bytes_written},
          {"bank_conflicts", total->lds_bank_conflicts});
    if (to->json)
        putchar('}');
}

/* The plugin holds the library open, so the table outlives this handle. */
static const kdsim_api *find_simulator(const session *on) {
    void *library = dlopen(on->device.runtime, RTLD_NOW | RTLD_NOLOAD);
    void *symbol = library ? dlsym(library, KDSIM_GET_API) : NULL;
    kdsim_get_api_fn get_api;
    memcpy((void *)&get_api, (void *)&symbol, sizeof symbol);
    if (library)
        dlclose(library);
    return symbol ? get_api() : NULL;
}

static int run_unchecked(const contest *match, const trial *entry) {
    kd_call call = forcing(match->on->call, &entry->who);
    TRY(conformance_checked(kd_workload_run(match->workload, 0, &call)));
    return checked(api->stream_synchronize(match->on->context, call.stream));
}

int count_trial(const table *to, contest *match, trial *entry, int64_t sample) {
    const kdsim_api *simulator = find_simulator(match->on);
    if (!simulator)
        return fail("%s is simulated, but %s has no counters", match->on->device.id,
                    match->on->device.runtime);
    const kd_workload_info *info = &match->info;
    if (sample < 0)
        sample = (info->operations ? info->operations > most_operations : info->bytes > most_row_bytes)
                     ? DEFAULT_SAMPLE
                     : 0;

    simulator->start_counting(sample < UINT32_MAX ? (uint32_t)sample : UINT32_MAX);
    int status = sample ? run_unchecked(match, entry) : check_trial(match, entry);
    simulator->stop_counting();
    TRY(status);

    const char *verdict = entry->wrong ? "WRONG" : "ok";
    if (to->json) {
        print_json_trial(match, entry, !sample);
        printf(", \"simulated\": true, \"launches\": [");
    } else {
        printf("%s  %s  %s\n", match->task->brief, name_of(&entry->who).text,
               sample ? "sampled, so not checked" : verdict);
    }
    kdsim_counts launch;
    for (size_t index = 0; simulator->launch_counts(index, &launch); index++) {
        printf("%s", to->json && index ? ", " : "");
        print_launch(to, &launch);
    }
    printf("%s\n", to->json ? "]}" : "");
    return flush_output();
}
