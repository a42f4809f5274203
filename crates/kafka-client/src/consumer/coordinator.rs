//! The broker that runs a group, looked up again whenever it fails or has moved.

use super::ConsumerSettings;
use crate::messages::GroupId;
use crate::{Client, Connection, Coordinator, Request, ResponseError, StrBytes};
use flumen_core::Result;
use parking_lot::Mutex;
use std::time::Duration;

pub(super) struct Group {
    pub client: Client,
    pub settings: ConsumerSettings,
    pub coordinator: Mutex<Option<Connection>>,
}

impl Group {
    pub fn id(&self) -> GroupId {
        GroupId(crate::text(&self.settings.group))
    }

    pub fn instance(&self) -> Option<StrBytes> {
        self.settings.instance.as_deref().map(crate::text)
    }

    /// `extra` is how long the coordinator may hold its answer back.
    pub async fn call<R>(&self, extra: Duration, newest_version: i16, request: R) -> Result<R::Response>
    where
        R: Request + Send,
    {
        let known = self.coordinator.lock().clone();
        let connection = match known {
            Some(connection) => connection,
            None => {
                let found = self.client.coordinator(Coordinator::Group, &self.settings.group).await?;
                self.coordinator.lock().insert(found).clone()
            }
        };
        connection.call_within(extra, newest_version, |_| request).await.inspect_err(|_| self.disconnect())
    }

    /// The error that a code stands for.
    pub fn refusal(&self, code: i16) -> Option<ResponseError> {
        let refusal = ResponseError::try_from_code(code);
        if matches!(refusal, Some(ResponseError::NotCoordinator | ResponseError::CoordinatorNotAvailable)) {
            self.disconnect();
        }
        refusal
    }

    pub fn check(&self, code: i16) -> Result<()> {
        self.refusal(code).map_or(Ok(()), |refusal| Err(crate::refusal(refusal)))
    }

    pub fn disconnect(&self) {
        self.coordinator.lock().take();
    }
}
