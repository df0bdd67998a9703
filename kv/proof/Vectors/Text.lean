import Kv.Spec.Request

/-! Requests and answers as the lines of `vectors.txt`, which `kv/tests/proof/` reads. -/

namespace Kv

private def words (items : List String) : String := " ".intercalate items

private def number : Option Nat → String
  | some n => toString n
  | none => "none"

def Entry.text (entry : Entry) : String := s!"{entry.value}@{entry.version}"

private def numbered (item : Nat × Entry) : String := s!"{item.1}:{item.2.text}"

def Condition.text : Condition → String
  | .present => "exists"
  | .absent => "absent"
  | .versionIn versions => words ("in" :: versions.map toString)
  | .versionNotIn versions => words ("not-in" :: versions.map toString)
  | .value wanted => s!"is {wanted}"

def Op.text : Op → String
  | .put key value => s!"put {key} {value}"
  | .delete key => s!"delete {key}"
  | .get key => s!"get {key}"
  | .append log seqno value => s!"append {log} {seqno} {value}"
  | .truncate log below => s!"truncate {log} {below}"

def Write.text (write : Write) : String :=
  ", ".intercalate <|
    write.checks.map (fun (key, condition) => s!"if {key} {condition.text}") ++
      write.ops.map Op.text

def Request.text : Request → String
  | .write w => s!"write {w.text}"
  | .read (.get key) => s!"get {key}"
  | .read (.head log) => s!"head {log}"
  | .read (.scan log start limit) => s!"scan {log} {start} {limit}"
  | .read (.query checks keys) => s!"query {Write.text ⟨checks, keys.map .get⟩}"

def OpResult.text : OpResult → String
  | .created => "created"
  | .replaced => "replaced"
  | .deleted count => s!"deleted:{count}"
  | .got entry => (entry.map Entry.text).getD "none"
  | .appended => "appended"

def OpFailure.text : OpFailure → String
  | .notNext head => s!"not-next {number head}"
  | .pastHead head => s!"past-head {head}"
  | .logNotFound => "no-log"

def Answer.text : Answer → String
  | .committed version results => words (s!"v{version}" :: results.map OpResult.text)
  | .conditionFailed check current => s!"check {check} found {number current}"
  | .opFailed op failure => s!"op {op} {failure.text}"
  | .entry found => (found.map Entry.text).getD "none"
  | .head found => (found.map numbered).getD "none"
  | .page first entries => words (s!"first {first}" :: entries.map numbered)

end Kv
