//! What `toki triage` needs of a request, and where it leaves its result.

use toki_model::{Code, Identity, Problem, RequestId, Result, Triaged, looks_secret};
use toki_wire::SubmittedRequest;

use crate::{
    Ledger,
    requests::{StoredRequest, not_found},
    sql::Json,
};

impl Ledger {
    /// Returns a request as it was submitted, to its owner, without the variables that look secret.
    pub fn submitted(&self, caller: &Identity, id: &RequestId) -> Result<SubmittedRequest> {
        let StoredRequest { subject, mut request, options, .. } =
            self.read(|tx| StoredRequest::load(tx, id))?;
        caller.require_owner(&subject)?;
        let withheld =
            request.env.0.extract_if(.., |name, _| looks_secret(name)).map(|it| it.0).collect();
        Ok(SubmittedRequest::new(request, options, withheld))
    }

    /// Stores the result of a request's triage, in place of any earlier one.
    pub fn set_triage(&self, caller: &Identity, id: &RequestId, triage: &[Triaged]) -> Result<()> {
        self.write(|tx| {
            caller.require_owner(&StoredRequest::load(tx, id)?.subject)?;
            let sql =
                "UPDATE requests SET triage = $2 WHERE id = $1 AND result IS NOT NULL RETURNING 1";
            tx.first(sql, &[id, &Json(triage)])?.ok_or_else(|| {
                Problem::new(
                    Code::NoReceipt,
                    format!("{id} has no result to triage"),
                    "wait for it to end",
                )
            })
        })
    }

    /// Returns the result of a request's latest triage, which is empty if it has had none.
    pub fn triage(&self, id: &RequestId) -> Result<Vec<Triaged>> {
        let sql = "SELECT coalesce(triage, '[]') FROM requests WHERE id = $1";
        let Json(triage) = self.read(|tx| tx.first(sql, &[id]))?.ok_or_else(|| not_found(id))?;
        Ok(triage)
    }
}
