mod claims;
mod generated;
mod guards;
mod over_time;
mod plans_are_safe;
mod plugins;
mod reports_hold;
mod scene;
