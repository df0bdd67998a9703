import Kv.Lemmas.Ledger
import Kv.Model.Machine

/-! The simulation relation: how the machine, in each phase, stands to an atomic trace. -/

namespace Kv

/-- The specification is at `s`, and `held` are the committer's calls that have no point yet. -/
def Phase.Fits (memory : State) (synced unsynced : List Record) (s : State) (held : List Call) :
    Phase → Prop
  | .idle => memory = s ∧ replay synced = s ∧ unsynced = []
  | .taken jobs => memory = s ∧ replay synced = s ∧ unsynced = [] ∧ held = jobs.map Job.call
  | .decided b => memory = s ∧ replay synced = s ∧ unsynced = [] ∧
      held = b.decisions.map Decision.call ∧ Sound s b.decisions (s.apply b.frame)
  | .written b => memory = s ∧ replay synced = s ∧ unsynced = b.frame ∧
      held = b.decisions.map Decision.call ∧ Sound s b.decisions (s.apply b.frame)
  | .synced b => memory = s ∧ (∃ before, synced = before ++ b.frame ∧ replay before = s) ∧
      unsynced = [] ∧ held = b.decisions.map Decision.call ∧ Sound s b.decisions (s.apply b.frame)
  -- The writes of the unsynced frame take effect if recovery finds it.
  | .failed => memory = s ∧ replay synced = s ∧
      ∃ ds, held = ds.map Decision.call ∧ Sound s ds (s.apply unsynced)
  | .down => memory = {} ∧ replay synced = s ∧
      ∃ ds, held = ds.map Decision.call ∧ Sound s ds (s.apply unsynced)

def readCall (read : Nat × Read) : Call := ⟨read.1, .read read.2⟩

def Machine.waiting (m : Machine) : List Call := m.queue.map Job.call ++ m.reads.map readCall

def Machine.Refines (m : Machine) (trace : Trace) : Prop :=
  ∃ held, Ledger trace m.history m.outbox (held ++ m.waiting) ∧
    m.phase.Fits m.memory m.synced m.unsynced trace.state held

theorem replay_append (a b : List Record) : replay (a ++ b) = (replay a).apply b :=
  State.apply_append ..

theorem lookUp_eq {s : State} (unbroken : s.Unbroken) (read : Read) :
    lookUp s read = s.read read := by
  cases read <;> try rfl
  exact (Transaction.run_agrees (Transaction.sees_state s) unbroken _).1

theorem Phase.Fits.memory {phase : Phase} {memory synced unsynced s held}
    (h : phase.Fits memory synced unsynced s held) (up : phase ≠ .down) : memory = s := by
  cases phase <;> first | exact h.1 | contradiction

namespace Machine.Refines

variable {m : Machine} {trace : Trace}

theorem start : Refines {} [] :=
  ⟨[], ⟨trivial, rfl, nofun, nofun⟩, rfl, rfl, rfl⟩

theorem atomic (h : m.Refines trace) : trace.Atomic := have ⟨_, ledger, _⟩ := h; ledger.atomic

theorem history (h : m.Refines trace) : trace.history = m.history :=
  have ⟨_, ledger, _⟩ := h; ledger.history

theorem memory (h : m.Refines trace) (up : m.phase ≠ .down) : m.memory = trace.state :=
  have ⟨_, _, fits⟩ := h; fits.memory up

theorem memory_synced (h : m.Refines trace) :
    ∃ records, records <+: m.synced ∧ m.memory = replay records := by
  obtain ⟨_, _, fits⟩ := h
  cases phase : m.phase <;> rw [phase] at fits
  case down => exact ⟨[], List.nil_prefix, fits.1⟩
  case synced =>
    have ⟨memory, ⟨before, synced, state⟩, _⟩ := fits
    exact ⟨before, ⟨_, synced.symm⟩, memory.trans state.symm⟩
  all_goals exact ⟨_, List.prefix_rfl, fits.1.trans fits.2.1.symm⟩

end Machine.Refines

end Kv
