import Kv.Lemmas.Relation

/-!
Each step of the machine extends the atomic trace. A read takes effect when it looks at memory, and
a write when its batch is applied or needs no sync. A write whose frame outlives a crash takes
effect at the crash if the frame was synced, and at recovery if not.
-/

namespace Kv.Machine

private theorem count_eraseIdx {α : Type} {list : List α} {index : Nat} {item : α} (f : α → Call)
    (found : list[index]? = some item) (c : Call) :
    (list.map f).count c = [f item].count c + ((list.eraseIdx index).map f).count c := by
  induction list generalizing index with
  | nil => cases found
  | cons _ _ ih => cases index with
    | zero => cases found; simp [List.count_cons, Nat.add_comm]
    | succ => have := ih found; simp [List.count_cons] at this ⊢; omega

private theorem count_split {α : Type} {list a b : List α} (f : α → Call) (h : (a ++ b).Perm list)
    (c : Call) : (list.map f).count c = (a.map f).count c + (b.map f).count c := by
  simp [← (h.map f).count_eq c]

private theorem count_leaning (b : Batch) (c : Call) :
    (b.decisions.map Decision.call).count c =
      (b.standing.map Decision.call).count c + (b.leaning.map Decision.call).count c :=
  count_split _ (.of_eq List.takeWhile_append_dropWhile) c

@[local simp] private theorem answer_calls (ds) : (answer ds).map (·.1) = ds.map Decision.call := by
  simp [answer]

@[local simp] private theorem tell_calls (o ds) : (tell o ds).map (·.1) = ds.map Decision.call := by
  simp [tell]

attribute [local simp] waiting

variable {m m' : Machine} {trace : Trace} {held : List Call}

/-- The shape of every step but an invocation or a response: some calls get their points. -/
private theorem advance (ledger : Ledger trace m.history m.outbox (held ++ m.waiting))
    {replies : Replies} {s : State} (settles : Settles trace.state replies s) (held' : List Call)
    (fits : m'.phase.Fits m'.memory m'.synced m'.unsynced s held')
    (calls : ∀ c, (replies.map (·.1)).count c + (held' ++ m'.waiting).count c ≤
      (held ++ m.waiting).count c)
    (sent : ∀ r ∈ m'.outbox, r ∈ m.outbox ∨ r ∈ replies ∨ r.2 = .unknown := by simp <;> grind)
    (history : m'.history = m.history := by rfl) :
    ∃ trace', trace <:+ trace' ∧ m'.Refines trace' :=
  have ⟨trace', suffix, state, ledger⟩ := ledger.settle settles calls sent
  ⟨trace', suffix, held', history ▸ ledger, state ▸ fits⟩

private theorem crash (h : m.Refines trace) (keep : Bool) (step : m.step (.crash keep) = some m') :
    ∃ trace', trace <:+ trace' ∧ m'.Refines trace' := by
  obtain ⟨held, ledger, fits⟩ := h
  cases step
  cases phase : m.phase <;> rw [phase] at fits
  case synced b =>
    obtain ⟨_, ⟨before, synced, state⟩, unsynced, rfl, sound⟩ := fits
    exact advance ledger sound.settles []
      ⟨rfl, by simp [synced, replay_append, state], [], rfl, by simpa [unsynced] using .nil⟩
      (by simp)
  all_goals
    have lost (empty : (if keep then m.unsynced else []) = []) :=
      advance (m' := ⟨[], [], .down, [], {}, m.synced, if keep then m.unsynced else [], m.history⟩)
        ledger .nil [] ⟨rfl, fits.2.1, [], rfl, by rw [empty]; exact .nil⟩ (by simp)
    cases keep
    · exact lost rfl
  case idle.true => exact lost fits.2.2
  case taken.true | decided.true => exact lost fits.2.2.1
  case written.true =>
    obtain ⟨_, synced, unsynced, calls, sound⟩ := fits
    exact advance ledger .nil held ⟨rfl, synced, _, calls, unsynced ▸ sound⟩ (by simp)
  all_goals exact advance ledger .nil held ⟨rfl, fits.2⟩ (by simp)

theorem Refines.step {action : Action} (h : m.Refines trace) (step : m.step action = some m') :
    ∃ trace', trace <:+ trace' ∧ m'.Refines trace' := by
  have ⟨held, ledger, fits⟩ := h
  cases action
  case crash keep => exact crash h keep step
  case enqueue | startRead =>
    simp only [Machine.step] at step
    split at step <;> cases step
    exact ⟨_, List.suffix_cons .., held,
      ledger.invoke ‹_› (by simp [readCall, List.count_cons] <;> omega), fits⟩
  case reply index =>
    obtain ⟨_, found, rfl⟩ := Option.map_eq_some_iff.mp step
    exact ⟨_, List.suffix_cons .., held,
      ledger.respond (List.mem_of_getElem? found) List.eraseIdx_subset, fits⟩
  case read index =>
    have up : m.phase ≠ .down := fun down => by simp [Machine.step, down] at step
    simp only [Machine.step] at step
    obtain ⟨read, found, rfl⟩ := Option.map_eq_some_iff.mp step
    have right : lookUp m.memory read.2 = trace.state.read read.2 := by
      rw [fits.memory up, lookUp_eq trace.unbroken]
    exact advance ledger (.answered (call := readCall read) .nil) held fits
      (by simp [count_eraseIdx readCall found]; omega)
      (by simp [right, readCall, State.serve]; grind)
  case drop index =>
    cases step
    exact advance ledger .nil held fits
      (by simpa using fun c => ((List.eraseIdx_sublist ..).map _).count_le c)
  case refuse index =>
    obtain ⟨job, found, rfl⟩ := Option.map_eq_some_iff.mp step
    exact advance ledger (.refused (call := job.call) .nil) held fits
      (by simp [count_eraseIdx Job.call found]; omega)
  -- The rest are the committer's, each enabled in one phase.
  all_goals cases phase : m.phase <;> simp only [Machine.step, phase, reduceCtorEq] at step
  all_goals rw [phase] at fits
  case take.idle count =>
    cases step
    refine advance ledger .nil _ ⟨fits.1, fits.2.1, fits.2.2, rfl⟩ fun c => ?_
    have := count_split Job.call (.of_eq (m.queue.take_append_drop count)) c
    simp only [waiting, List.count_append, List.map_nil, List.count_nil]; omega
  case decide.taken jobs =>
    cases step
    obtain ⟨memory, synced, unsynced, rfl⟩ := fits
    refine advance ledger .nil (jobs.map Job.call) ⟨memory, synced, unsynced, ?_, ?_⟩ (by simp)
    · exact (congrArg _ (decideBatch_jobs m.memory {} jobs)).symm.trans List.map_map
    · exact memory ▸ decideBatch_sound trace.unbroken jobs
  case skipSync.decided b =>
    obtain ⟨decisions, _ | _⟩ := b <;> cases step
    obtain ⟨memory, synced, unsynced, rfl, sound⟩ := fits
    exact advance ledger sound.settles [] ⟨memory, synced, unsynced⟩ (by simp)
  case abandon.decided b =>
    cases step
    obtain ⟨memory, synced, unsynced, rfl, sound⟩ := fits
    have settles : Settles _ b.abandoned _ := sound.split.1.settles.refuse b.leaning
    exact advance ledger settles [] ⟨memory, synced, unsynced⟩
      (by simp [Batch.abandoned, count_leaning])
  case write.decided b =>
    cases step
    exact advance ledger .nil held ⟨fits.1, fits.2.1, rfl, fits.2.2.2⟩ (by simp)
  case sync.written b =>
    cases step
    obtain ⟨memory, synced, unsynced, rest⟩ := fits
    exact advance ledger .nil held ⟨memory, ⟨_, congrArg _ unsynced, synced⟩, rfl, rest⟩ (by simp)
  case failSync.written b =>
    cases step
    obtain ⟨memory, synced, unsynced, rfl, sound⟩ := fits
    have standing : Sound _ b.standing _ := sound.split.1
    have leaning : Sound _ b.leaning _ := sound.split.2
    refine advance ledger (standing.settles.refuse (b.leaning.filter (!·.inFrame))) _
      ⟨memory, synced, _, rfl, unsynced ▸ leaning.inFrame⟩ (fun c => ?_)
      (by simp only [Batch.failed, tell, List.mem_append, List.mem_map]; grind)
    have := count_split Decision.call (b.leaning.filter_append_perm (·.inFrame)) c
    simp [count_leaning]; omega
  case apply.synced b =>
    cases step
    obtain ⟨memory, ⟨before, synced, state⟩, unsynced, rfl, sound⟩ := fits
    exact advance ledger sound.settles []
      ⟨by simp [memory], by simp [synced, replay_append, state], unsynced⟩ (by simp)
  case recover.down =>
    cases step
    obtain ⟨_, synced, _, rfl, sound⟩ := fits
    have : replay (m.synced ++ m.unsynced) = trace.state.apply m.unsynced := by
      rw [replay_append, synced]
    exact advance ledger sound.settles [] ⟨this, this, rfl⟩ (by simp)

theorem Reachable.refines (h : m.Reachable) : ∃ trace, m.Refines trace := by
  have ⟨actions, run⟩ := h
  suffices ∀ {start : Machine} {trace}, start.Refines trace →
      actions.foldlM Machine.step start = some m → ∃ trace, m.Refines trace from this .start run
  clear run
  induction actions <;> intro start trace refines run
  case nil => cases run; exact ⟨_, refines⟩
  case cons ih =>
    have ⟨_, step, run⟩ := Option.bind_eq_some_iff.mp run
    have ⟨_, _, refines⟩ := refines.step step
    exact ih refines run

end Kv.Machine
