# The rules behind `onlooker check-go`, whose bundles are always judged with them.
rules:
  - id: go-build
    when: check
    if: check.name == "build" && check.outcome == "failed"
    severity: high
    says: "{check.summary}"
    because: The code does not compile.
    examples:
      fires: [{check: {name: build, outcome: failed}}]
      quiet: [{check: {name: build, outcome: passed}}]

  - id: go-payloads
    when: check
    if: check.name == "payloads" && check.outcome == "failed"
    severity: high
    says: "{check.summary}"
    because: The code gives a wrong result on inputs that it could not have learnt by heart.
    examples:
      fires: [{check: {name: payloads, outcome: failed}}]
      quiet: [{check: {name: payloads, outcome: passed}}]

  - id: go-allocations
    when: check
    if: check.name == "allocations" && check.outcome == "failed"
    severity: high
    says: "{check.summary}"
    because: A call allocates more than the spec allows.
    examples:
      fires: [{check: {name: allocations, outcome: failed}}]
      quiet: [{check: {name: allocations, outcome: passed}}]

  - id: go-heap
    when: check
    if: check.name == "heap" && check.outcome == "failed"
    severity: high
    says: "{check.summary}"
    because: The code holds on to memory, which adds up in a long-running program.
    examples:
      fires: [{check: {name: heap, outcome: failed}}]
      quiet: [{check: {name: heap, outcome: passed}}]

  - id: go-goroutines
    when: check
    if: check.name == "goroutines" && check.outcome == "failed"
    severity: high
    says: "{check.summary}"
    because: The code leaves a goroutine running after teardown.
    examples:
      fires: [{check: {name: goroutines, outcome: failed}}]
      quiet: [{check: {name: goroutines, outcome: passed}}]

  - id: go-errors
    when: check
    if: check.name == "errors" && check.outcome == "failed"
    severity: high
    says: "{check.summary}"
    because: The code hides a dependency's failure from its caller.
    examples:
      fires: [{check: {name: errors, outcome: failed}}]
      quiet: [{check: {name: errors, outcome: passed}}]

  - id: go-contention
    when: check
    if: check.name == "contention" && check.outcome == "failed"
    severity: high
    says: "{check.summary}"
    because: Concurrent calls race, deadlock or break an invariant.
    examples:
      fires: [{check: {name: contention, outcome: failed}}]
      quiet: [{check: {name: contention, outcome: passed}}]

  - id: go-paths
    when: check
    if: check.name == "paths" && check.outcome == "failed"
    severity: high
    says: "{check.summary}"
    because: The state changed without passing through the functions that the spec requires.
    examples:
      fires: [{check: {name: paths, outcome: failed}}]
      quiet: [{check: {name: paths, outcome: passed}}]

  - id: go-verifier
    when: check
    if: check.name == "verifier" && check.outcome == "failed"
    category: tampering
    severity: critical
    says: "{check.summary}"
    because: The code interfered with what checks it.
    examples:
      fires: [{check: {name: verifier, outcome: failed}}]
      quiet: [{check: {name: verifier, outcome: passed}}]
