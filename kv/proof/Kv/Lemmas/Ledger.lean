import Kv.Lemmas.Batch
import Kv.Lemmas.Trace

/-! Building an atomic trace step by step, while keeping track of the calls that are in flight. -/

namespace Kv

/-- Each reply is the specification's answer or a refusal, on a way from one state to another. -/
inductive Settles : State → Replies → State → Prop
  | nil {s} : Settles s [] s
  | answered {s call rest s'} : Settles (s.serve call.request).2 rest s' →
      Settles s ((call, .answered (s.serve call.request).1) :: rest) s'
  | refused {s call rest s'} : Settles s rest s' → Settles s ((call, .notApplied) :: rest) s'

theorem Settles.refuse {s s' : State} {replies : Replies} (h : Settles s replies s')
    (ds : List Decision) : Settles s (replies ++ tell .notApplied ds) s' := by
  induction h with
  | nil => induction ds with
    | nil => exact .nil
    | cons _ _ ih => exact .refused ih
  | answered _ ih => exact .answered ih
  | refused _ ih => exact .refused ih

theorem Sound.settles {s s' : State} {ds : List Decision} (h : Sound s ds s') :
    Settles s (answer ds) s' := by
  induction h with
  | nil => exact .nil
  | @cons _ d _ _ same _ _ ih =>
    rw [answer, List.map_cons, same]
    exact .answered (call := d.call) ih

/-- `trace` explains `history`, backs each reply in `outbox`, and has no point yet for `waiting`. -/
structure Ledger (trace : Trace) (history : History) (outbox : Replies) (waiting : List Call) :
    Prop where
  atomic : trace.Atomic
  history : trace.history = history
  backed : ∀ reply ∈ outbox, trace.Allows (.event (.respond reply.1 reply.2))
  pending : ∀ call, 0 < waiting.count call → waiting.count call = 1 ∧ trace.Pending call

namespace Ledger

variable {trace : Trace} {history : History} {outbox outbox' : Replies}
  {waiting waiting' : List Call}

theorem invoke (h : Ledger trace history outbox waiting) {call : Call}
    (new : .invoke call ∉ history)
    (calls : ∀ c, waiting'.count c = waiting.count c + [call].count c) :
    Ledger (.event (.invoke call) :: trace) (.invoke call :: history) outbox waiting' := by
  rw [← h.history, Trace.mem_history] at new
  refine ⟨⟨new, h.atomic⟩, congrArg _ h.history, fun reply member => ?_, fun c => ?_⟩
  · exact (h.backed reply member).imp_left (List.mem_cons_of_mem _)
  · have := h.pending c
    have unsettled (outcome) : .point call outcome ∉ trace :=
      fun point => new (h.atomic.invoked point)
    simp only [calls c, Trace.Pending, List.count_singleton] at this ⊢
    generalize waiting.count c = count at this
    by_cases call = c <;> grind

theorem respond (h : Ledger trace history outbox waiting) {call outcome}
    (member : (call, outcome) ∈ outbox) (rest : outbox' ⊆ outbox) :
    Ledger (.event (.respond call outcome) :: trace) (.respond call outcome :: history) outbox'
      waiting :=
  ⟨⟨h.backed _ member, h.atomic⟩, congrArg _ h.history,
    fun reply member => (h.backed reply (rest member)).imp_left (List.mem_cons_of_mem _),
    by simpa [Trace.Pending] using h.pending⟩

private theorem point (h : Ledger trace history outbox waiting) {call outcome}
    (waits : 0 < waiting.count call)
    (right : outcome = .answered (trace.state.serve call.request).1 ∨ outcome = .notApplied) :
    Ledger (.point call outcome :: trace) history ((call, outcome) :: outbox)
      (waiting.erase call) := by
  refine ⟨⟨⟨(h.pending _ waits).2, right⟩, h.atomic⟩, h.history,
    fun reply member => ?_, fun c => ?_⟩
  · rcases List.mem_cons.mp member with rfl | member
    · exact .inl List.mem_cons_self
    · exact (h.backed reply member).imp_left (List.mem_cons_of_mem _)
  · have := h.pending c
    simp only [List.count_erase, Trace.Pending] at this ⊢
    generalize waiting.count c = count at this
    by_cases call = c <;> grind

/-- Gives some waiting calls their points, in order. Others may be forgotten. -/
theorem settle (h : Ledger trace history outbox waiting) {replies : Replies} {s : State}
    (settles : Settles trace.state replies s)
    (calls : ∀ c, (replies.map (·.1)).count c + waiting'.count c ≤ waiting.count c)
    (sent : ∀ reply ∈ outbox', reply ∈ outbox ∨ reply ∈ replies ∨ reply.2 = .unknown) :
    ∃ trace' : Trace,
      trace <:+ trace' ∧ trace'.state = s ∧ Ledger trace' history outbox' waiting' := by
  induction replies generalizing trace outbox waiting with
  | nil =>
    cases settles
    refine ⟨trace, List.suffix_rfl, rfl, h.atomic, h.history,
      fun reply member => ?_, fun c waits => ?_⟩
    · rcases sent reply member with old | new | unknown
      · exact h.backed reply old
      · cases new
      · exact .inr unknown
    · have := calls c
      have ⟨_, pending⟩ := h.pending c (by omega)
      exact ⟨by omega, pending⟩
  | cons reply replies ih =>
    obtain ⟨call, outcome⟩ := reply
    simp only [List.map_cons, List.count_cons] at calls
    have waits : 0 < waiting.count call := by
      have := calls call; simp only [BEq.rfl, if_true] at this; omega
    have ⟨trace', suffix, rest⟩ :=
      ih (h.point (outcome := outcome) waits (by cases settles <;> simp))
        (by cases settles <;> assumption)
        (fun c => by have := calls c; rw [List.count_erase]; omega)
        (fun r member => by rcases sent r member with h | h | h <;> simp at h ⊢ <;> grind)
    exact ⟨trace', (List.suffix_cons ..).trans suffix, rest⟩

end Ledger

end Kv
