import Lean
import Kv.Counterexamples

/-!
Fails if any declaration under `Kv/` rests on an axiom beyond Lean's standard three. An unfinished
proof and a proof by compiled code each show up here as an axiom.
-/

open Lean

run_meta do
  let standard := [``propext, ``Classical.choice, ``Quot.sound]
  let env ← getEnv
  let mut count := 0
  for module in env.header.moduleNames, data in env.header.moduleData do
    unless module.getRoot == `Kv do continue
    for name in data.constNames do
      count := count + 1
      for used in ← collectAxioms name do
        unless used ∈ standard do throwError "{name} in {module} rests on the axiom {used}"
  if count == 0 then throwError "no declaration was audited"
  IO.println s!"{count} declarations use no axiom beyond {standard}"
