/* The operator's loop on a real device. A stand-in server starts with a deliberately poor config and is
 * traced; `kerndial tune` runs on the trace while the server idles; the tuned file is put in place while it
 * serves; and `kerndial bench --all` then has to find every traced problem within 3% of the best kernel.
 *
 *     build/operator-loop [DEVICE]
 *
 * It must lie beside kerndial and libkerndial.so, and leaves its files in a temporary folder. */
#include <conformance/workload.h>
#include <jansson.h>
#include <kerndial/loader.h>
#include <limits.h>
#include <math.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const double tolerance = 1.03;
enum { MAX_PROBLEMS = 32, RELOAD_WAIT_SECONDS = 20 };

typedef struct served {
    kd_workload *workload;
    kd_choice choice;               /* of its latest call */
    double selected_us, fastest_us; /* as bench finds them */
} served;

static const kd_api *api;
static kd_context *context;
static kd_device_info device = {.size = sizeof device};
static kd_call call = {.size = sizeof call};
static served problems[MAX_PROBLEMS];
static int problem_count;
static char programs[PATH_MAX]; /* the folder */

static void require(bool holds, const char *otherwise) {
    if (!holds) {
        fprintf(stderr, "operator-loop: %s\n", otherwise);
        exit(EXIT_FAILURE);
    }
}

static void must(kd_status status) {
    require(status == KD_OK, api->last_error());
}

static void add_problem(const char *text) {
    served *added = &problems[problem_count++];
    added->choice.size = sizeof added->choice;
    added->fastest_us = INFINITY;
    kd_status status = kd_workload_create(api, context, text, 0, &added->workload);
    require(status == KD_OK, kd_conformance_error());
}

/* Llama 3 8B's shapes; a quarter as wide on the CPU. */
static void add_problems(void) {
    const int narrowing = device.kind == KD_DEVICE_CPU ? 4 : 1, width = 4096 / narrowing;
    const int weights[][2] = {{width, width}, {width * 7 / 2, width}, {width, width * 7 / 2}};
    const int tokens[] = {1, 16, 128 / narrowing, 512 / narrowing};
    char text[128];
    for (int i = 0; i < 12; i++) {
        snprintf(text, sizeof text, "gemm_i8 m=%d n=%d k=%d", tokens[i / 3], weights[i % 3][0],
                 weights[i % 3][1]);
        add_problem(text);
    }
    add_problem("softmax rows=16 cols=128256");
    add_problem("quantize rows=512 cols=4096 dtype=f16");
}

/* Every result is checked. */
static void serve_round(void) {
    for (int i = 0; i < problem_count; i++) {
        kd_call asking = call;
        asking.choice = &problems[i].choice;
        double worst = INFINITY;
        kd_status status = kd_workload_verify(problems[i].workload, &asking, &worst);
        require(status == KD_OK && worst <= 1, kd_conformance_error());
    }
}

/* Runs a command on the trace, with the live config; its standard output goes to `output` if that is
 * given. */
static void run_kerndial(const char *command, const char *flag, const char *other_flag, const char *output) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/kerndial", programs);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        if (!output || freopen(output, "w", stdout))
            execl(path, path, command, "--device", device.id, "--config", "live.yaml", "--trace",
                  "server.trace", flag, other_flag, (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    int status = -1;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "kerndial failed");
}

static void reload_under_load(void) {
    uint64_t generation = api->config_generation(context);
    serve_round();
    require(rename("tuned.yaml", "live.yaml") == 0, "cannot put the tuned config in place");
    int rounds = 0;
    for (time_t start = time(NULL); api->config_generation(context) == generation; rounds++) {
        require(time(NULL) - start < RELOAD_WAIT_SECONDS, "the plugin did not reload the config");
        serve_round();
    }
    serve_round();
    printf("\nReloaded by KERNDIAL_WATCH during %d checked calls, with no wrong result.\n\n",
           rounds * problem_count);
}

static void note_time(json_t *line) {
    const char *full, *kernel;
    int selected;
    double us;
    require(!json_unpack(line, "{ss ss sb sF}", "problem", &full, "kernel", &kernel, "selected", &selected,
                         "us", &us),
            "times.json has a line without a time");
    for (served *problem = problems; problem < problems + problem_count; problem++) {
        if (strcmp(full, problem->choice.problem) != 0)
            continue;
        problem->fastest_us = fmin(problem->fastest_us, us);
        if (selected) {
            require(!strcmp(kernel, problem->choice.kernel),
                    "the server does not run the kernel that the tuned file selects");
            problem->selected_us = us;
        }
    }
}

static void read_times(void) {
    FILE *lines = fopen("times.json", "r");
    require(lines, "cannot read times.json");
    for (json_t *line; (line = json_loadf(lines, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(line))
        note_time(line);
    fclose(lines);
}

static bool print_verdict(void) {
    int misses = 0;
    printf("%-40s %-20s %-12s %10s %10s %6s\n", "problem", "kernel now", "params", "us", "best us", "ratio");
    for (int i = 0; i < problem_count; i++) {
        const served *problem = &problems[i];
        double ratio = problem->selected_us / problem->fastest_us;
        misses += !(ratio >= 1 && ratio <= tolerance);
        printf("%-40.40s %-20s %-12s %10.2f %10.2f %6.3f\n", problem->choice.problem, problem->choice.kernel,
               problem->choice.params, problem->selected_us, problem->fastest_us, ratio);
    }
    printf("\n%d of %d problems are within 3%% of the best kernel on %s.\n", problem_count - misses,
           problem_count, device.name);
    return !misses;
}

/* The first context only learns the architecture, which the poor config has to name. */
static void start_server(const char *device_id) {
    kd_context_options options = {.size = sizeof options, .device = device_id};
    must(api->context_create(&options, &context));
    must(api->context_device(context, &device));
    api->context_destroy(context);

    FILE *poor = fopen("live.yaml", "w");
    require(poor, "cannot write live.yaml");
    fprintf(poor, "schema: 1\narch: %s\nops:\n  gemm_i8:\n    - use: generic\n", device.arch);
    require(fclose(poor) == 0, "cannot write live.yaml");

    setenv("KERNDIAL_WATCH", "1", 1);
    options.config = "live.yaml";
    must(api->context_create(&options, &context));
    must(api->stream_create(context, &call.stream));
    call.workspace_bytes = device.workspace_bytes;
    must(api->allocate(context, call.workspace_bytes, &call.workspace));
    add_problems();
}

static void stop_server(void) {
    for (int i = 0; i < problem_count; i++)
        kd_workload_destroy(problems[i].workload);
    must(api->release(context, call.workspace));
    must(api->stream_destroy(context, call.stream));
    api->context_destroy(context);
}

int main(int argc, char **argv) {
    char library[PATH_MAX + 16], folder[] = "/tmp/operator-loop-XXXXXX";
    require(argc <= 2 && realpath("/proc/self/exe", programs), "usage: operator-loop [DEVICE]");
    *strrchr(programs, '/') = '\0';
    snprintf(library, sizeof library, "%s/libkerndial.so", programs);
    kd_plugin plugin;
    api = kd_plugin_open(&plugin, library);
    require(api, plugin.error);
    require(mkdtemp(folder) && chdir(folder) == 0, "cannot make a temporary folder");

    start_server(argv[1]);
    must(api->trace_start(context, "server.trace"));
    serve_round();
    must(api->trace_stop(context));
    run_kerndial("tune", "-o", "tuned.yaml", NULL);
    reload_under_load();
    stop_server();
    kd_plugin_close(&plugin);

    run_kerndial("bench", "--all", "--json", "times.json");
    read_times();
    bool within = print_verdict();
    printf("The trace, the tuned config and every time are in %s.\n", folder);
    return within ? EXIT_SUCCESS : EXIT_FAILURE;
}
