//! What every request reads: the latest report, how fresh it is, and each viewer's view of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use app::Trouble;
use domain::survey::Figures;
use domain::view::{Excerpts, Measured};
use domain::{Access, Report, View};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use crate::lanes::Lane;

#[derive(Clone, Default)]
pub struct Published {
    pub report: Arc<Report>,
    /// What views show in its place while the first read goes on.
    pub preview: Option<Arc<Report>>,
    /// Only a view may show them.
    pub excerpts: Arc<Excerpts>,
    pub figures: Arc<Figures>,
    pub(super) views: Arc<Views>,
    /// `None` until Nomad has said.
    pub has_acls: Option<bool>,
    /// Moves whenever a page could look different. It starts from the clock, so a restart never repeats one.
    pub revision: u64,
    /// `None` until Nomad has been read whole.
    pub observed_at: Option<Timestamp>,
    /// The same moment on the monotonic clock, which alone says how old the data is.
    pub(super) confirmed_at: Option<Instant>,
    /// The moment at which a recording stands still.
    pub recorded_at: Option<Timestamp>,
    /// How far this machine's clock is off, when that is far.
    pub skew: Option<String>,
    /// Since when the data has not been stale. `None` while it is.
    pub fresh_since: Option<Timestamp>,
    /// What the first read of Nomad is at.
    pub progress: String,
    pub trouble: Option<Trouble>,
}

/// One for each set of rights that a viewer has, made when it is first asked for.
#[derive(Default)]
pub(super) struct Views {
    measured: OnceLock<Measured>,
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
            let lane = if *access == Access::Everything {
                Lane::Status
            } else {
                Lane::Pages
            };
            let (
                Self {
                    report,
                    preview,
                    excerpts,
                    figures,
                    views,
                    ..
                },
                access,
            ) = (self.clone(), access.clone());
            lane.run(async move {
                let measured = views
                    .measured
                    .get_or_init(|| Measured::new(preview.unwrap_or(report), &figures));
                Arc::new(View::of_measured(measured.clone(), &access, &excerpts))
            })
        };
        slot.get_or_init(make).await.clone()
    }

    /// Returns whether a page could look different by more than an age.
    pub(super) fn show(&mut self, figures: Figures) -> bool {
        let is_news = !figures.look_like(&self.figures);
        (self.figures, self.views, self.revision) = (
            figures.into(),
            Arc::default(),
            self.revision + u64::from(is_news),
        );
        is_news
    }
}
