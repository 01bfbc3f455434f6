// Reads the Graph Challenge's text files, plain or gzipped, with the C library's parsers.
#pragma once
#include <stdint.h>
#include <zlib.h>

#include "peer.h"

// Indices are 0-based here, and in the order of the file.
struct triplets {
  uint64_t count, *row, *column;
  float *value;
};

static inline struct triplets read_triplets(const char *path) {
  gzFile file = gzopen(path, "rb");
  if (!file) fail(path);
  gzbuffer(file, 1 << 18);

  struct triplets t = {0};
  uint64_t room = 0;
  for (char line[256], *rest; gzgets(file, line, sizeof line); t.count++) {
    if (t.count == room) {
      room = room ? 2 * room : 1 << 15;
      t.row = resize(t.row, room * sizeof *t.row);
      t.column = resize(t.column, room * sizeof *t.column);
      t.value = resize(t.value, room * sizeof *t.value);
    }
    t.row[t.count] = strtol(line, &rest, 10) - 1;
    t.column[t.count] = strtol(rest, &rest, 10) - 1;
    t.value[t.count] = strtof(rest, NULL);
  }
  if (gzclose(file) != Z_OK) fail(path);
  return t;
}

static inline struct triplets read_layer(const char *folder, int neurons, int layer) {
  char path[4096];
  snprintf(path, sizeof path, "%s/n%d-l%d.tsv", folder, neurons, layer + 1);
  return read_triplets(path);
}

static inline void free_triplets(struct triplets t) { free(t.row), free(t.column), free(t.value); }
