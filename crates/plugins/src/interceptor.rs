//! A user's class as the agent sees it.

use crate::JavaInterceptor;
use crate::host::{Host, Slot};
use crate::jvm::Failure;
use crate::sift::{Called, Class, Sifter};
use crate::wire::{self, Ask, Output};
use flumen_core::component::{Context, Interceptor, Parts, Rejects};
use flumen_core::stats::{Metric, Stats};
use flumen_core::{Batch, Result};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

const FAILED_CALLS: Metric = Metric("JavaInterceptorFailCount");
/// A deadline cannot lie further ahead than the clock counts.
const LONGEST_TIMEOUT_SECONDS: u64 = u32::MAX as u64;

pub struct Running {
    host: Arc<Host>,
    slot: Slot,
    settings: JavaInterceptor,
    sifter: Mutex<Sifter>,
    stats: Stats,
}

impl Running {
    pub fn new(settings: &JavaInterceptor, context: &Context) -> Self {
        let host = Host::of(context);
        let number = host.next_slot();
        let timeout = Duration::from_secs(settings.timeout.get().min(LONGEST_TIMEOUT_SECONDS));
        context.stats.declare(&[FAILED_CALLS]);
        Self {
            slot: Slot { number, build: wire::build(number, settings.context()), timeout },
            host,
            settings: settings.clone(),
            sifter: Mutex::default(),
            stats: context.stats.clone(),
        }
    }
}

impl Interceptor for Running {
    fn initialize(&self) -> Result<()> {
        self.settings.find(&self.host.launch)?;
        self.host.prepare(&self.slot)
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let _activity = self.stats.doing(format!("waiting for {}", self.settings.class));
        let list_size = self.settings.list_size.get().min(batch.len() as u64) as usize;
        match self.sifter.lock().sift(self, &batch, list_size) {
            Ok((passed, bad)) => {
                for (event, what) in bad {
                    assert!(!rejects.add(event, what), "a Java interceptor has no onError");
                }
                passed.into()
            }
            Err(error) => Parts::retry(error),
        }
    }

    fn close(&self) {
        self.host.close();
    }
}

impl Class for Running {
    fn call(&self, batch: &Batch, events: Range<usize>, list_size: usize, output: &mut Output) -> Result<Called> {
        let ask = if self.settings.each_event { Ask::CallWithEach } else { Ask::CallWithList };
        let request = wire::call(ask, self.slot.number, batch, events.clone(), list_size);
        let ((replies, mut failure), mut passed) = (self.host.call(&self.slot, &request)?, 0);
        for (reply, list) in replies.iter().zip(wire::lists(events, list_size)) {
            if let Err(what) = output.add(reply, list.clone()) {
                failure = Some(Failure { what: what.into(), touched: None, is_fatal: false });
                break;
            }
            passed += list.len();
        }
        if let Some(failure) = &failure {
            self.stats.add(FAILED_CALLS, 1);
            log::warn!(target: self.stats.label(), "{} {}", self.settings.class, failure.what);
        }
        Ok(Called { passed, failure })
    }

    fn reset(&self) {
        self.host.reset(&self.slot);
    }
}
