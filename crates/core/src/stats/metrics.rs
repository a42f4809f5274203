//! The keys in `/metrics` that more than one component has.

/// A counter or gauge, by its key in `/metrics`. Components declare their own beside the code that counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric(pub &'static str);

macro_rules! metrics {
    ($all:ident: $($name:ident = $key:literal,)*) => {
        $(pub const $name: Metric = Metric($key);)*
        pub(super) const $all: &[Metric] = &[$($name),*];
    };
}

// Flume's keys, which every component of the role shows.
metrics! { OF_SOURCES:
    EVENT_RECEIVED = "EventReceivedCount",
    EVENT_ACCEPTED = "EventAcceptedCount",
    APPEND_RECEIVED = "AppendReceivedCount",
    APPEND_ACCEPTED = "AppendAcceptedCount",
    APPEND_BATCH_RECEIVED = "AppendBatchReceivedCount",
    APPEND_BATCH_ACCEPTED = "AppendBatchAcceptedCount",
    OPEN_CONNECTIONS = "OpenConnectionCount",
    EVENT_READ_FAIL = "EventReadFail",
    CHANNEL_WRITE_FAIL = "ChannelWriteFail",
    GENERIC_PROCESSING_FAIL = "GenericProcessingFail",
}
metrics! { OF_CHANNELS:
    CHANNEL_SIZE = "ChannelSize",
    CHANNEL_CAPACITY = "ChannelCapacity",
    EVENT_PUT_ATTEMPT = "EventPutAttemptCount",
    EVENT_PUT_SUCCESS = "EventPutSuccessCount",
    EVENT_TAKE_ATTEMPT = "EventTakeAttemptCount",
    EVENT_TAKE_SUCCESS = "EventTakeSuccessCount",
}
metrics! { OF_SINKS:
    CONNECTION_CREATED = "ConnectionCreatedCount",
    CONNECTION_CLOSED = "ConnectionClosedCount",
    CONNECTION_FAILED = "ConnectionFailedCount",
    BATCH_EMPTY = "BatchEmptyCount",
    BATCH_UNDERFLOW = "BatchUnderflowCount",
    BATCH_COMPLETE = "BatchCompleteCount",
    EVENT_DRAIN_ATTEMPT = "EventDrainAttemptCount",
    EVENT_DRAIN_SUCCESS = "EventDrainSuccessCount",
    EVENT_WRITE_FAIL = "EventWriteFail",
    CHANNEL_READ_FAIL = "ChannelReadFail",
}
metrics! { OF_ALL:
    START_TIME = "StartTime",
    STOP_TIME = "StopTime",
}

// Ours, which the status reads from the components that have them.
/// The events that count against a channel's capacity, if those are not all that it holds.
pub const CHANNEL_WAITING: Metric = Metric("ChannelWaitingCount");
/// Those in a file that counts only once it is closed.
pub const CHANNEL_HELD: Metric = Metric("HeldEventCount");
pub const CHANNEL_BYTES: Metric = Metric("ChannelWaitingBytes");
pub const CHANNEL_BYTE_CAPACITY: Metric = Metric("ChannelByteCapacity");
/// What a channel may still write before it stops for want of space.
pub const DISK_ROOM: Metric = Metric("DiskRoomBytes");
/// What a source has yet to read of its files.
pub const UNREAD_BYTES: Metric = Metric("UnreadBytes");
pub const CONSUMER_LAG: Metric = Metric("KafkaConsumerLag");
pub const DEAD_LETTERED: Metric = Metric("DeadLetterEventCount");
pub const DEAD_LETTER_BYTES: Metric = Metric("DeadLetterBytes");
