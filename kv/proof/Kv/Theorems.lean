import Kv.Lemmas.Simulation

/-!
What is proved. `Spec/` and `Model/` define the terms, and `Lemmas/` need not be read to believe
them. Nothing here bounds the clients, a batch, a log or a run.
-/

namespace Kv

variable {m m' : Machine} {call other : Call}

/-! ## 1. Batching is invisible -/

/-- Deciding a batch through the overlay, then applying its frame, gives the answers and the state
that its writes give one at a time. By `logs_unbroken`, the premise holds in every run. -/
theorem batch_eq_sequential (s : State) (unbroken : s.Unbroken) (jobs : List Job) :
    let batch := decideBatch s {} jobs
    (batch.decisions.map (·.answer), s.apply batch.frame) = s.writeAll (jobs.map (·.write)) := by
  have writes := congrArg (List.map (·.write)) (decideBatch_jobs s {} jobs)
  rw [← writes, List.map_map]
  exact (decideBatch_sound unbroken jobs).writeAll.symm

/-! ## 2. Refinement -/

/-- Each step of the machine is matched by steps of the atomic store with the same visible events,
or by none. While the server is up, memory is the atomic store's state. -/
theorem forward_simulation {trace action} (h : m.Refines trace) (step : m.step action = some m') :
    ∃ steps : Trace, let trace' : Trace := steps ++ trace
      m'.Refines trace' ∧ trace'.Atomic ∧ trace'.history = m'.history ∧
        (m'.phase ≠ .down → m'.memory = trace'.state) := by
  obtain ⟨_, ⟨steps, rfl⟩, h⟩ := h.step step
  exact ⟨steps, h, h.atomic, h.history, h.memory⟩

theorem linearizable (h : m.Reachable) : m.history.Linearizable :=
  have ⟨trace, h⟩ := h.refines
  ⟨trace, h.atomic, h.history⟩

/-! ## 3. Durability -/

/-- Crash at any moment, keeping the unsynced frame or not. Recovery yields the final state of a
linearization of the whole history: one in which every answered write took effect, every read saw
what it was told, and no write refused as `notApplied` took effect. -/
theorem crash_loses_nothing (h : m.Reachable) (keep : Bool) :
    ∃ trace : Trace, trace.Atomic ∧ trace.history = m.history ∧ trace.state = m.recovered keep := by
  have ⟨_, h⟩ := h.refines
  have ⟨_, _, h⟩ := h.step (action := .crash keep) rfl
  have ⟨trace, _, h⟩ := h.step (action := .recover) rfl
  exact ⟨trace, h.atomic, h.history, (h.memory nofun).symm⟩

/-- Memory, which is all that reads see, holds only synced records. -/
theorem reads_see_only_synced (h : m.Reachable) :
    ∃ records, records <+: m.synced ∧ m.memory = replay records :=
  have ⟨_, h⟩ := h.refines
  h.memory_synced

/-- No step takes back a synced record. -/
theorem synced_stays {action} (step : m.step action = some m') : m.synced <+: m'.synced := by
  revert step
  fun_cases m.step action <;> simp <;> intros <;> subst_vars <;> simp +zetaDelta

/-! ## 4. Logs and versions -/

/-- Every log holds consecutive numbers, now and after any crash. -/
theorem logs_unbroken (h : m.Reachable) (keep : Bool) :
    m.memory.Unbroken ∧ (m.recovered keep).Unbroken := by
  have ⟨after, _, _, recovered⟩ := crash_loses_nothing h keep
  refine ⟨?_, recovered ▸ after.unbroken⟩
  have ⟨trace, h⟩ := h.refines
  by_cases down : m.phase = .down
  · have ⟨_, _, fits⟩ := h
    rw [down] at fits
    exact fits.1 ▸ State.empty_unbroken
  · exact h.memory down ▸ trace.unbroken

/-- Once a number is won, its log always has an entry at that number or above: truncation never
removes the head, and neither does a crash. -/
theorem head_stays {log seqno} (h : m.Reachable) (won : m.history.Won call log seqno)
    (keep : Bool) :
    (m.phase ≠ .down → ∃ head, (m.memory.logs log).newest = some head ∧ seqno ≤ head) ∧
      ∃ head, ((m.recovered keep).logs log).newest = some head ∧ seqno ≤ head := by
  have ⟨_, atomic, history, recovered⟩ := crash_loses_nothing h keep
  have ⟨_, h⟩ := h.refines
  exact ⟨fun up => h.memory up ▸ h.atomic.won_le_head (h.history ▸ won),
    recovered ▸ atomic.won_le_head (history ▸ won)⟩

theorem no_number_won_twice {log seqno} (h : m.Reachable) :
    m.history.Won call log seqno → m.history.Won other log seqno → call = other :=
  (linearizable h).won_once

theorem no_version_reused {version} (h : m.Reachable) :
    m.history.Took call version → m.history.Took other version → call = other :=
  (linearizable h).took_once

/-- No crash sets the counter back below an answered version. -/
theorem version_stays {version} (h : m.Reachable) (took : m.history.Took call version)
    (keep : Bool) :
    version ≤ (m.recovered keep).version :=
  have ⟨_, atomic, history, recovered⟩ := crash_loses_nothing h keep
  recovered ▸ atomic.took_le_version (history ▸ took)

end Kv
