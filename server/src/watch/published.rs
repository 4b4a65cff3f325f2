//! What every request reads: the latest report, how fresh it is, and each viewer's view of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use app::Trouble;
use domain::survey::Figures;
use domain::view::{Excerpts, ReportWithFigures};
use domain::{Access, Report, View};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use crate::thread_pool::ThreadPool;

#[derive(Clone, Default)]
pub struct Published {
    pub report: Arc<Report>,
    /// What views show in place of `report` while the first read goes on.
    pub preview: Option<Arc<Report>>,
    /// The log excerpts of findings. They are kept out of the report, so that only a view, which
    /// checks the viewer's rights, can show them.
    pub excerpts: Arc<Excerpts>,
    pub figures: Arc<Figures>,
    pub(super) views: Arc<Views>,
    /// `None` until Nomad has said.
    pub has_acls: Option<bool>,
    /// Moves whenever a page could look different. It starts from the clock, so a restart never
    /// repeats one.
    pub revision: u64,
    /// `None` until Nomad has been read whole.
    pub observed_at: Option<Timestamp>,
    /// The same moment as `observed_at` on the monotonic clock, which alone says how old the data
    /// is.
    pub(super) confirmed_at: Option<Instant>,
    /// For a recording, the time of its capture, which pages take as the present.
    pub recorded_at: Option<Timestamp>,
    /// How far this machine's clock is from Nomad's, if that is far.
    pub skew: Option<String>,
    /// Since when the data has not been stale. `None` while it is.
    pub fresh_since: Option<Timestamp>,
    /// What the first read of Nomad is reading now, in words.
    pub progress: String,
    pub trouble: Option<Trouble>,
}

/// The views of one report: one for each set of rights, made when it is first asked for.
#[derive(Default)]
pub(super) struct Views {
    measured: OnceLock<ReportWithFigures>,
    by_access: Mutex<HashMap<Access, Arc<OnceCell<Arc<View>>>>>,
}

impl Published {
    pub async fn view(&self, access: &Access) -> Arc<View> {
        let slot = self
            .views
            .by_access
            .lock()
            .unwrap()
            .entry(access.clone())
            .or_default()
            .clone();
        let make = || {
            let pool = if *access == Access::Everything {
                ThreadPool::Status
            } else {
                ThreadPool::Pages
            };
            let report = self.preview.as_ref().unwrap_or(&self.report).clone();
            let (excerpts, figures) = (self.excerpts.clone(), self.figures.clone());
            let (views, access) = (self.views.clone(), access.clone());
            pool.run(async move {
                let measured = views
                    .measured
                    .get_or_init(|| ReportWithFigures::new(report, &figures));
                Arc::new(View::new(measured.clone(), &access, &excerpts))
            })
        };
        slot.get_or_init(make).await.clone()
    }

    /// Replaces the figures. Returns whether they have moved by enough to count as a new revision.
    pub(super) fn set_figures(&mut self, figures: Figures) -> bool {
        let look_different = !figures.look_like(&self.figures);
        self.figures = figures.into();
        self.views = Arc::default();
        if look_different {
            self.revision += 1;
        }
        look_different
    }
}
