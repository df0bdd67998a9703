import Kv.Lemmas.Write
import Kv.Spec.History

/-! What holds in every atomic trace: logs are unbroken, and no number is handed out twice. -/

namespace Kv.Trace

variable {trace : Trace} {call other : Call}

theorem unbroken (trace : Trace) : trace.state.Unbroken := by
  fun_induction state trace
  · exact State.empty_unbroken
  · exact (State.serve_grows ‹_› _).1.unbroken
  · assumption

theorem mem_history {event : Event} : event ∈ trace.history ↔ .event event ∈ trace := by
  fun_induction history trace <;> simp [*]

/-- Every step was allowed by what came before it. -/
theorem Atomic.allowed {mark : Mark} (h : trace.Atomic) (member : mark ∈ trace) :
    ∃ past, past <:+ trace ∧ Allows past mark := by
  induction trace with
  | nil => cases member
  | cons _ past ih =>
    rcases List.mem_cons.mp member with rfl | member
    · exact ⟨past, List.suffix_cons .., h.1⟩
    · have ⟨earlier, suffix, allows⟩ := ih h.2 member
      exact ⟨earlier, suffix.trans (List.suffix_cons ..), allows⟩

theorem Atomic.invoked {outcome} (h : trace.Atomic) (point : .point call outcome ∈ trace) :
    .event (.invoke call) ∈ trace :=
  have ⟨_, suffix, allows⟩ := h.allowed point
  suffix.subset allows.1.1

theorem Atomic.answered {answer} (h : trace.Atomic)
    (response : .respond call (.answered answer) ∈ trace.history) :
    .point call (.answered answer) ∈ trace :=
  have ⟨_, suffix, allows⟩ := h.allowed (mem_history.mp response)
  suffix.subset (allows.resolve_right nofun)

/-- A count that never falls, and that passes each number which an answer claims. -/
structure Counter (count : State → Nat) (Claims : Request → Answer → Nat → Prop) : Prop where
  rises : ∀ s request, s.Unbroken → count s ≤ count (s.serve request).2
  passes : ∀ s request n, s.Unbroken → Claims request (s.serve request).1 n →
    count s ≤ n ∧ n < count (s.serve request).2

theorem Counter.below {count Claims answer n} (counter : Counter count Claims) (h : trace.Atomic)
    (point : .point call (.answered answer) ∈ trace) (claim : Claims call.request answer n) :
    n < count trace.state := by
  induction trace with
  | nil => cases point
  | cons mark past ih =>
    rcases List.mem_cons.mp point with rfl | point
    · cases h.1.2.resolve_right nofun
      exact (counter.passes _ _ _ (unbroken past) claim).2
    · have below := ih h.2 point
      rcases mark with _ | ⟨_, _ | _ | _⟩ <;> try exact below
      exact Nat.lt_of_lt_of_le below (counter.rises _ _ (unbroken past))

theorem Counter.once {count Claims a b n} (counter : Counter count Claims) (h : trace.Atomic)
    (first : .point call (.answered a) ∈ trace) (claim : Claims call.request a n)
    (second : .point other (.answered b) ∈ trace) (again : Claims other.request b n) :
    call = other := by
  induction trace with
  | nil => cases first
  | cons mark past ih =>
    have fresh {call answer} (newest : .point call (.answered answer) = mark)
        (claim : Claims call.request answer n) : count (state past) ≤ n := by
      subst newest
      cases h.1.2.resolve_right nofun
      exact (counter.passes _ _ _ (unbroken past) claim).1
    rcases List.mem_cons.mp first with first | first <;>
      rcases List.mem_cons.mp second with second | second
    · cases first.trans second.symm; rfl
    · exact absurd (counter.below h.2 second again) (Nat.not_lt.mpr (fresh first claim))
    · exact absurd (counter.below h.2 first claim) (Nat.not_lt.mpr (fresh second again))
    · exact ih h.2 first second

theorem seqnos (log : Key) : Counter (fun s => (s.logs log).next) fun request answer seqno =>
    ∃ write value version results, request = .write write ∧
      .append log seqno value ∈ write.ops ∧ answer = .committed version results where
  rises _ request h := (State.serve_grows h request).1.next log
  passes := by
    rintro s _ seqno h ⟨write, value, _, _, rfl, member, answer⟩
    rcases State.write_cases h write with ⟨_, _, _, grows⟩ | ⟨_, nothing⟩
    · exact grows.won _ _ _ member
    · exact absurd member ((nothing _ _ answer).2 _ _ _)

theorem versions : Counter (·.version + 1) fun request answer version =>
    ∃ write results, request = .write write ∧ results.any OpResult.changes ∧
      answer = .committed version results where
  rises _ request h := Nat.succ_le_succ (State.serve_grows h request).2
  passes := by
    rintro s _ version h ⟨write, _, rfl, changes, answer⟩
    rcases State.write_cases h write with ⟨_, taken, after, _⟩ | ⟨_, nothing⟩
    · cases answer.symm.trans taken
      simp [State.serve, after]
    · exact absurd changes (nothing _ _ answer).1

theorem Atomic.won_le_head {log seqno} (h : trace.Atomic) (won : trace.history.Won call log seqno) :
    ∃ head, (trace.state.logs log).newest = some head ∧ seqno ≤ head := by
  have ⟨_, _, _, _, request, member, response⟩ := won
  have := (seqnos log).below h (h.answered response) ⟨_, _, _, _, request, member, rfl⟩
  cases newest : (trace.state.logs log).newest <;> simp [Log.next, newest] at this ⊢
  omega

theorem Atomic.took_le_version {version} (h : trace.Atomic)
    (took : trace.history.Took call version) :
    version ≤ trace.state.version :=
  have ⟨_, _, request, changes, response⟩ := took
  Nat.le_of_lt_succ (versions.below h (h.answered response) ⟨_, _, request, changes, rfl⟩)

end Trace

namespace History.Linearizable

variable {history : History} {call other : Call}

theorem won_once {log seqno} (h : history.Linearizable) :
    history.Won call log seqno → history.Won other log seqno → call = other := by
  obtain ⟨trace, h, rfl⟩ := h
  rintro ⟨_, _, _, _, request, member, first⟩ ⟨_, _, _, _, request', member', second⟩
  exact (Trace.seqnos log).once h (h.answered first) ⟨_, _, _, _, request, member, rfl⟩
    (h.answered second) ⟨_, _, _, _, request', member', rfl⟩

theorem took_once {version} (h : history.Linearizable) :
    history.Took call version → history.Took other version → call = other := by
  obtain ⟨trace, h, rfl⟩ := h
  rintro ⟨_, _, request, changes, first⟩ ⟨_, _, request', changes', second⟩
  exact Trace.versions.once h (h.answered first) ⟨_, _, request, changes, rfl⟩
    (h.answered second) ⟨_, _, request', changes', rfl⟩

end Kv.History.Linearizable
