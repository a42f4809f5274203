//! Keeps an hour of rates and fill.

use crate::{Hour, Role, Series, Snapshot};
use std::collections::BTreeMap;

const STEP_SECONDS: f64 = 5.0;
const MOST_POINTS: usize = 720;

#[derive(Default)]
pub struct HourKeeper {
    pub hour: Hour,
    /// In seconds of uptime.
    next_point: f64,
}

impl HourKeeper {
    /// Adds the points of a rest, in which nothing differed from the `last` sample.
    pub fn pass_over(&mut self, last: &Snapshot, seconds: f64) {
        let end = last.uptime_seconds + seconds;
        while self.next_point <= end {
            self.add(&Snapshot {
                uptime_seconds: self.next_point,
                ..last.later(self.next_point - last.uptime_seconds)
            });
        }
    }

    pub fn add(&mut self, now: &Snapshot) {
        if now.uptime_seconds < self.next_point {
            return;
        }
        self.next_point = (now.uptime_seconds / STEP_SECONDS + 1.0).floor() * STEP_SECONDS;
        let mut before = BTreeMap::from_iter(self.hour.series.drain(..).map(|it| ((it.role, it.name.clone()), it)));
        let points = self.hour.at_ms.len();
        push(&mut self.hour.at_ms, now.at_ms);
        for component in &now.components {
            let (role, name) = (component.role, &component.name);
            let mut series = before.remove(&(role, name.clone())).unwrap_or_else(|| {
                let fill = vec![0.0; if role == Role::Channel { points } else { 0 }];
                Series { role, name: name.clone(), rate: vec![0.0; points], fill }
            });
            push(&mut series.rate, component.rate as f32);
            component.fill.iter().for_each(|fill| push(&mut series.fill, fill.fraction as f32));
            self.hour.series.push(series);
        }
    }
}

fn push<T>(points: &mut Vec<T>, point: T) {
    if points.len() == MOST_POINTS {
        points.remove(0);
    }
    points.push(point);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Component;

    #[test]
    fn an_hour_is_kept_and_a_late_component_lines_up_with_it() {
        let mut keeper = HourKeeper::default();
        for second in 0..7200 {
            let late = (second >= 7190).then(|| Component { rate: 7.0, ..Component::new(Role::Sink, "k2") });
            let components = late.into_iter().collect();
            keeper.add(&Snapshot {
                at_ms: second * 1000,
                uptime_seconds: second as f64,
                components,
                ..Default::default()
            });
        }
        let Hour { at_ms, series } = keeper.hour;
        assert_eq!((at_ms.len(), at_ms[0], &series[0].rate[717..]), (720, 3_600_000, &[0.0, 7.0, 7.0][..]));
    }
}
