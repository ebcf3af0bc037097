/* Serving rests on graph replay, which runtimes have got wrong: stale arguments, lost nodes, the wrong order.
 */
#ifndef KD_CONFORMANCE_GRAPH_H
#define KD_CONFORMANCE_GRAPH_H

#include "rig.h"

/* At the least: some ops are several launches. */
enum { KD_GRAPH_LAYERS = 72, KD_GRAPH_NODES = 7 * KD_GRAPH_LAYERS };

/* Captures a decode step, and replays it on new inputs. Each replay must give the bits of the same calls made
 * directly, or the status is KD_DEVICE_ERROR. It is KD_UNSUPPORTED if the runtime cannot capture. */
kd_status kd_check_graph(const kd_rig *rig);

#endif
