//! Incidents, as far as a viewer may see them. The notifier has the last word on those that are open.

use axum::http::StatusCode;
use domain::alerts::Incident;
use domain::plans::Run;
use domain::view::list::Listing;

use super::problem::Problem;
use super::viewer::Viewer;

impl Viewer {
    /// In brief: those that are open, and of the latest `most` that were filed.
    pub async fn incidents(&self, most: u32) -> Result<Listing<Incident>, Problem> {
        let unfiled = self.site.desk.incidents();
        let filed = self
            .site
            .stored(move |folder| folder.incidents(most))
            .await?;
        let list = move |viewer: &Self| {
            let seen = unfiled
                .iter()
                .map(Incident::in_brief)
                .chain(filed)
                .filter_map(|it| viewer.view.incident(it));
            let with_its_first = |mut incident: Incident| {
                incident.found.truncate(1);
                incident
            };
            seen.map(with_its_first).collect()
        };
        Ok(self.aside(list).await)
    }

    /// With its notes, and the actions that were taken meanwhile on what it affected.
    pub async fn incident(&self, id: &str) -> Result<(Incident, Vec<Run>), Problem> {
        let (incident, runs) = self.incident_in_part(id).await?;
        Ok((incident, runs?))
    }

    /// An alert's link must work while the data folder does not. The notes and the actions are then not known.
    pub async fn incident_in_part(
        &self,
        id: &str,
    ) -> Result<(Incident, Result<Vec<Run>, Problem>), Problem> {
        let (unfiled, id, now) = (
            self.site
                .desk
                .incidents()
                .iter()
                .find(|it| it.id == id)
                .cloned(),
            id.to_owned(),
            self.now(),
        );
        let known = unfiled.clone();
        let stored = self.site.stored(move |folder| {
            let Some(incident) = known.map_or_else(|| folder.incident(&id), |it| Ok(Some(it)))?
            else {
                return Ok(None);
            };
            let until = incident
                .ended_at
                .and(incident.turns.last())
                .map_or(now, |cleared| cleared.at);
            let runs = folder.runs_within(&incident.affected, incident.since, until)?;
            Ok(Some((
                Incident {
                    notes: folder.notes_on(&id)?,
                    ..incident
                },
                runs,
            )))
        });
        let found = match (stored.await, unfiled) {
            (Ok(Some((incident, runs))), _) => Some((incident, Ok(runs))),
            (Ok(None), unfiled) => unfiled.map(|it| (it, Ok(Vec::new()))),
            (Err(problem), Some(unfiled)) => Some((unfiled, Err(problem))),
            (Err(problem), None) => return Err(problem),
        };
        let cut = |(incident, runs): (Incident, Result<Vec<Run>, Problem>)| {
            let runs = runs.map(|all| {
                all.into_iter()
                    .filter_map(|run| self.view.run(run))
                    .collect()
            });
            Some((self.view.incident(incident)?, runs))
        };
        let absent = || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "There is no such incident, or your token may not read its subject.",
            )
        };
        found.and_then(cut).ok_or_else(absent)
    }

    /// The open one that has or had that root cause.
    pub fn open_incident_of(&self, finding: &str) -> Option<Incident> {
        let all = self.site.desk.incidents();
        let seen = all.iter().filter_map(|it| self.view.incident(it.clone()));
        // One that has it now comes before one that had it once.
        seen.filter(|it| it.has_had(finding))
            .max_by_key(|it| it.causes.iter().any(|id| id == finding))
    }

    /// The latest that had that root cause.
    pub async fn last_incident_of(&self, finding: &str) -> Option<Incident> {
        if let Some(open) = self.open_incident_of(finding) {
            return Some(open);
        }
        let id = finding.to_owned();
        let filed = self
            .site
            .stored_apart(move |folder| folder.incidents_naming(&id))
            .await
            .ok()?;
        filed
            .into_iter()
            .filter_map(|it| self.view.incident(it))
            .find(|it| it.has_had(finding))
    }
}
