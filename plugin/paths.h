/* Files that belong to the plugin, found from where it was loaded so that its tree can be moved. */
#ifndef KD_PATHS_H
#define KD_PATHS_H

#include <stdbool.h>
#include <stddef.h>

/* Writes "<the plugin's folder>/<relative>". False if that is unknown or does not fit. */
bool kd_path_beside_plugin(const char *relative, char *path, size_t size);

/* Writes the plugin's configs folder: the checkout's for a build tree, or the installed one. */
bool kd_path_of_configs(char *path, size_t size);

#endif
