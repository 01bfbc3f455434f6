version: "2"

run:
  build-tags: [stress, long, release]

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    # A package imports only those below it. Each rule denies the whole module but for
    # what it allows: a prefix, or with a $ one package. Tests may import anything.
    depguard:
      rules:
        job:
          files: ["${base-path}/internal/job/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: &module github.com/millrace-hpc/millrace, desc: "a job stands on the short API, and knows neither MPI nor any device"}]
          allow:
            - github.com/millrace-hpc/millrace$
            - github.com/millrace-hpc/millrace/collectives$
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/pipeline$
            - github.com/millrace-hpc/millrace/sparse
        only-the-command-runs-jobs:
          files: [$all, "!$test", "!${base-path}/cmd/**", "!${base-path}/internal/job/**"]
          deny:
            - {pkg: github.com/millrace-hpc/millrace/internal/job, desc: "every library lies below a job"}
        root:
          files: ["${base-path}/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "the root joins devices to the pipeline"}]
          allow:
            - github.com/millrace-hpc/millrace/collectives$
            - github.com/millrace-hpc/millrace/cpu$
            - github.com/millrace-hpc/millrace/gpu$
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/pipeline$
            - github.com/millrace-hpc/millrace/sparse$
        pipeline:
          files: ["${base-path}/pipeline/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "pipeline talks only through collectives, and knows no particular device"}]
          allow:
            - github.com/millrace-hpc/millrace/collectives$
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/pipeline/internal/
            - github.com/millrace-hpc/millrace/sparse$
        plan:
          files: ["${base-path}/pipeline/internal/plan/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: *module, desc: planning is pure functions of what has been measured}
            - {pkg: context, desc: planning is pure functions of what has been measured}
            - {pkg: os, desc: planning is pure functions of what has been measured}
            - {pkg: time, desc: planning is pure functions of what has been measured}
          allow:
            - github.com/millrace-hpc/millrace/internal/memory$
            - github.com/millrace-hpc/millrace/internal/memory/bytesize$
            - github.com/millrace-hpc/millrace/internal/stage$
            - github.com/millrace-hpc/millrace/internal/topology$
        bench:
          files: ["${base-path}/bench/*.go", "${base-path}/bench/internal/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "the microbenchmarks measure mpi and collectives"}]
          allow:
            - github.com/millrace-hpc/millrace/bench/internal/
            - github.com/millrace-hpc/millrace/collectives
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/mpi$
        collectives:
          files: ["${base-path}/collectives/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "collectives stands on mpi and the ground"}]
          allow:
            - github.com/millrace-hpc/millrace/collectives
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/mpi$
        keyed:
          files: ["${base-path}/collectives/internal/keyed/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: *module, desc: "the protocol knows frames, and neither the API nor MPI"}
          allow:
            - github.com/millrace-hpc/millrace/collectives/internal/transport$
            - github.com/millrace-hpc/millrace/internal/
        transport:
          files: ["${base-path}/collectives/internal/transport/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "a transport delivers frames, and knows nothing of calls"}]
          allow:
            - github.com/millrace-hpc/millrace/collectives/internal/shm$
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/mpi$
        cpu:
          files: ["${base-path}/cpu/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "a device knows nothing of ranks, or of other devices"}]
          allow:
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/sparse$
        gpu:
          files: ["${base-path}/gpu/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "a device knows nothing of ranks, or of other devices"}]
          allow:
            - github.com/millrace-hpc/millrace/gpu/internal/
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/sparse$
        mpi:
          files: ["${base-path}/mpi/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "mpi imports no other public package"}]
          allow:
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/mpi
        sparse:
          files: ["${base-path}/sparse/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "sparse imports no other public package"}]
          allow:
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/sparse
        ground:
          files: ["${base-path}/internal/**", "!${base-path}/internal/job/*.go", "!${base-path}/internal/ranks/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "the ground imports no public package but sparse"}]
          allow:
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/sparse$
        ranks:
          files: ["${base-path}/internal/ranks/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "ranks stands on the channel, and knows no particular device"}]
          allow:
            - github.com/millrace-hpc/millrace/collectives$
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/sparse$
        devices:
          files: ["${base-path}/internal/ranks/devices/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "devices opens GPUs for a group, and knows no pipeline"}]
          allow:
            - github.com/millrace-hpc/millrace/collectives$
            - github.com/millrace-hpc/millrace/gpu$
            - github.com/millrace-hpc/millrace/internal/
            - github.com/millrace-hpc/millrace/sparse$
        program:
          files: ["${base-path}/internal/program/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "a program knows formulas, and neither layers nor devices"}]
          allow:
            - github.com/millrace-hpc/millrace/internal/kernel/arith$
            - github.com/millrace-hpc/millrace/internal/raw$
        memory:
          files: ["${base-path}/internal/memory/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "memory knows hosts, and nothing of what fills it"}]
          allow:
            - github.com/millrace-hpc/millrace/internal/memory/bytesize$
            - github.com/millrace-hpc/millrace/internal/raw$
            - github.com/millrace-hpc/millrace/internal/topology$
        only-what-drives-ranks:
          files: [$all, "!$test", "!${base-path}/*.go", "!${base-path}/pipeline/*.go", "!${base-path}/internal/job/*.go", "!${base-path}/internal/ranks/**", "!${base-path}/cmd/**"]
          deny:
            - {pkg: github.com/millrace-hpc/millrace/internal/ranks, desc: "devices, files and the channel lie below ranks"}
        progress:
          files: ["${base-path}/internal/progress/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "the progress engine stands on libmpi"}]
          allow:
            - github.com/millrace-hpc/millrace/internal/libmpi$
            - github.com/millrace-hpc/millrace/internal/progress/waker$
        libmpi:
          files: ["${base-path}/internal/libmpi/**", "${base-path}/internal/pattern/**", "${base-path}/internal/topology/**", "!$test"]
          list-mode: lax
          deny: [{pkg: *module, desc: "libmpi, pattern and topology are the lowest of all"}]
          allow:
            - github.com/millrace-hpc/millrace/internal/pattern$
            - github.com/millrace-hpc/millrace/internal/topology$
        only-mpi-and-transports-call-c:
          files: [$all, "!$test", "!${base-path}/mpi/**", "!${base-path}/collectives/internal/transport/**", "!${base-path}/internal/progress/**", "!${base-path}/cmd/**"]
          deny:
            - {pkg: github.com/millrace-hpc/millrace/internal/libmpi, desc: reach MPI through package mpi or a transport}
            - {pkg: github.com/millrace-hpc/millrace/internal/progress$, desc: reach MPI through package mpi or a transport}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/millrace-hpc/millrace

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
