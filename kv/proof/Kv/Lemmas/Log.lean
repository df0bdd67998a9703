import Kv.Model.Record

/-! What appending and truncating do to an unbroken log, and to its span. -/

namespace Kv.Log

theorem span_head (log : Log) : log.span.map (·.head) = log.newest := by
  cases log with
  | nil => rfl
  | cons a l => simp [span, first, newest, List.getLast?_cons]

theorem span_next (log : Log) : (log.span.map (·.head + 1)).getD 0 = log.next := by
  simp [next, ← span_head, Function.comp_def]

theorem span_append (log : Log) (seqno : Nat) (entry : Entry) (value : Value) :
    span (log ++ [(seqno, entry)]) = (LogChange.append seqno value).spanAfter log.span := by
  cases log <;> simp [span, first, newest, LogChange.spanAfter, List.getLast?_cons]

theorem next_append (log : Log) (seqno : Nat) (entry : Entry) :
    next (log ++ [(seqno, entry)]) = seqno + 1 := by
  simp [next, newest]

theorem span_of_range {log : Log} {start count : Nat}
    (h : log.map (·.1) = List.range' start count) :
    log.span = if count = 0 then none else some ⟨start, start + count - 1⟩ := by
  simp only [span, first, newest, ← List.head?_map, ← List.getLast?_map, h, List.head?_range',
    List.getLast?_range']
  by_cases count = 0 <;> simp [*]

theorem unbroken_of_range {log : Log} {start count : Nat}
    (h : log.map (·.1) = List.range' start count) : log.Unbroken ∧ log.length = count := by
  have length : log.length = count := by simpa using congrArg List.length h
  exact ⟨⟨start, length ▸ h⟩, length⟩

theorem Unbroken.append {log : Log} (h : log.Unbroken) (entry : Entry) :
    Unbroken (log ++ [(log.next, entry)]) := by
  obtain ⟨start, h⟩ := h
  by_cases empty : log = []
  · exact ⟨0, by simp [empty, next, newest]⟩
  · have : 0 < log.length := List.length_pos_iff.mpr empty
    have : log.next = start + log.length := by
      simp [← span_next, span_of_range h, empty]; omega
    exact ⟨start, by simp [h, this, List.range'_concat]⟩

private theorem filter_range (below start count : Nat) :
    (List.range' start count).filter (below ≤ ·) =
      List.range' (max start below) (count - (below - start)) := by
  induction count generalizing start with
  | zero => simp
  | succ count ih =>
    rw [List.range'_succ, List.filter_cons, ih]
    by_cases h : below ≤ start
    · simp [h, List.range'_succ]; omega
    · simp [h]; omega

/-- A truncation that keeps the head removes `below - first` entries, and moves only `first`. -/
theorem Unbroken.since {log : Log} {s : Span} {below : Nat} (h : log.Unbroken)
    (span : log.span = some s) (keeps : below ≤ s.head) :
    (log.since below).Unbroken ∧ (log.since below).span = some ⟨max s.first below, s.head⟩ ∧
      log.length - (log.since below).length = below - s.first ∧
      (below ≤ s.first → log.since below = log) := by
  obtain ⟨start, h⟩ := h
  have kept : (log.since below).map (·.1) =
      List.range' (max start below) (log.length - (below - start)) := by
    rw [← filter_range, ← h, List.filter_map]; rfl
  have ⟨unbroken, length⟩ := unbroken_of_range kept
  rw [span_of_range h] at span
  split at span <;> cases span
  dsimp only at keeps ⊢
  refine ⟨unbroken, ?_, by omega, fun _ => ?_⟩
  · rw [span_of_range kept, if_neg (by omega)]; congr 2; omega
  · exact List.filter_sublist.eq_of_length (by unfold Log.since at length; omega)

end Kv.Log
