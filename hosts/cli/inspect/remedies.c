#include "inspect/remedies.h"

#include "cli.h"

#include <stdio.h>
#include <string.h>

/* A %s stands for the word that follows the cause. */
static const struct {
    const char *cause, *remedy;
} remedies[] = {
    {"no HIP runtime is installed", "for an AMD card, install the HIP runtime (on Debian and Ubuntu: sudo "
                                    "apt install libamdhip64-dev), or set "
                                    "ROCM_PATH to your ROCm"},
    {"no CUDA runtime is installed",
     "for an NVIDIA card, install NVIDIA's driver; in Docker, add --gpus all"},
    {"/dev/kfd is missing", "sudo modprobe amdgpu; in Docker, add --device /dev/kfd --device /dev/dri"},
    {"/dev/dri/renderD* is missing", "sudo modprobe amdgpu; in Docker, add --device /dev/dri"},
    {"/dev/nvidiactl is missing", "sudo modprobe nvidia; in Docker, add --gpus all"},
    {"/dev/nvidia[0-9]* is missing", "sudo nvidia-modprobe -c 0; in Docker, add --gpus all"},
    {"join its group, usually ", "sudo usermod -aG %s $USER, and log in again"},
    {"_VISIBLE_DEVICES is '", "unset that variable, unless it is meant to hide the card"},
    {"this build has no kernels for ",
     "./dev build -DKD_GPU_TARGETS=%s, or set KD_GPU_TARGETS to the same for ./dev serve"},
    {"which is not supported", "add a target for the card, as docs/extending.md describes"},
};

void print_remedies(const char *message) {
    for (int i = 0; i < COUNT(remedies); i++) {
        const char *found = strstr(message, remedies[i].cause);
        if (!found)
            continue;
        char word[32] = "";
        sscanf(found + strlen(remedies[i].cause), "%31[a-z0-9_]", word);
        fputs("    to do: ", stderr);
        fprintf(stderr, remedies[i].remedy, word);
        fputc('\n', stderr);
    }
}
