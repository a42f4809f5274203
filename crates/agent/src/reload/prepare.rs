//! All of a reload that can be done, and can fail, before anything that runs is touched.

use crate::channel::{Feeder, Folders, OpenChannel};
use crate::control::Control;
use crate::dead_letters::{self, Ciphers, Keeper, LetterFile, Letterbox, Seal};
use crate::intake::SourceIntake;
use crate::source::{Feed, Wiring};
use crate::{Agent, Chain, grouped};
use flumen_core::component::{Channel, Claim, Claims, Context};
use flumen_core::plan::{Plan, PlannedChannel, PlannedSource};
use flumen_core::stats::Role;
use flumen_core::{Doing, Error, Result};
use std::sync::Arc;

pub struct Prepared {
    /// Of the plan's channels. New ones are among the agent's already, and have not begun.
    pub ids: Vec<u64>,
    pub ciphers: Ciphers,
    /// For each of the plan's sources that runs.
    pub sources: Vec<PreparedSource>,
}

pub struct PreparedSource {
    pub context: Context,
    pub seal: Seal,
    /// `None` if the present one stays.
    pub wiring: Option<Arc<Wiring>>,
    /// If it needs one, and has none yet.
    pub letterbox: Option<(Letterbox, Keeper)>,
}

/// A channel as its sources know it.
type Inflow = (Arc<dyn Channel>, Control);

impl Agent {
    pub(super) async fn prepare(&mut self, plan: &Plan) -> Result<Prepared> {
        self.try_new_ports(plan).await?;
        let (kept, feeds) = (self.kept_channels(plan), self.feeds_by_name());
        let (mut contexts, mut chains) = (Vec::new(), Vec::new());
        for source in &plan.sources {
            let feed = feeds.get(&*source.name);
            let context = feed.map_or_else(|| self.site.context(Role::Source, &source.name), |it| it.context.clone());
            let feeds = self.feeders(plan, source, |at| kept[at]);
            let wiring = feed.filter(|it| it.planned.properties == source.properties).map(|it| it.inlet.wiring());
            chains.push(match wiring.filter(|wiring| wiring.feeds == feeds) {
                Some(wiring) => (wiring.chain.clone(), false),
                None => (self.start_chain(source, &context).await.doing(|| context.stats.label())?, true),
            });
            contexts.push(context);
        }
        let (whole_plan, env, all) =
            (plan.clone(), self.site.env.clone(), Vec::from_iter(chains.iter().map(|it| it.0.clone())));
        let ciphers = self.site.env.blocking(move |_| Ciphers::new(&whole_plan, &all, &env)).await?;

        let (mut ids, mut folders) = (Vec::new(), Folders::of(&self.channels));
        for (at, (planned, ends)) in plan.channels.iter().zip(plan.ends()).enumerate() {
            let id = match kept[at] {
                Some(id) => self.check_readers(id, !ends.sinks.is_empty()).map(|()| id),
                None => self.open_channel(planned, ciphers.of_channel(at), &mut folders).await,
            };
            ids.push(id.doing(|| format!("channel {}", planned.name))?);
        }
        let homes = ids.iter().map(|&id| self.channel(id).home.clone()).collect();
        crate::counts::note_channels(&self.site, plan, homes).await;

        let (mut sources, feeds, channels) = (Vec::new(), self.feeds_by_name(), ids.iter().map(|&id| self.channel(id)));
        let channels: Vec<_> =
            channels.map(|open| (open.channel.clone(), self.site.controls.of(&open.stats))).collect();
        for (at, (context, (chain, is_new))) in
            contexts.into_iter().zip(chains).enumerate().filter(|_| self.runs_sources)
        {
            let (planned, seal) = (&plan.sources[at], ciphers.of_source(at));
            let mut source = PreparedSource { context, seal, wiring: None, letterbox: None };
            if is_new {
                let wired = self.wire(
                    &mut source,
                    feeds.get(&*planned.name).copied(),
                    (plan, planned),
                    (&ids, &channels),
                    chain,
                );
                wired.await.doing(|| source.context.stats.label())?;
            }
            sources.push(source);
        }
        Ok(Prepared { ids, ciphers, sources })
    }

    /// A port that is in use is the usual reason for a source not to start, and must not cost anyone a connection.
    async fn try_new_ports(&self, plan: &Plan) -> Result<()> {
        let mut held = Claims::default();
        held.extend(self.feeds.iter().flat_map(Feed::claims).map(|claim| (claim.clone(), ())));
        for source in plan.sources.iter().filter(|_| !self.feeds.is_empty()) {
            for claim in source.settings.claims().iter().filter(|it| held.colliding_with(it).next().is_none()) {
                let net = &self.site.env.net;
                let (tried, host, port) = match claim {
                    Claim::Port { host, port, .. } => (net.listen(host, *port).await.map(drop), host, port),
                    Claim::UdpPort { host, port, .. } => (net.listen_udp(host, *port).await.map(drop), host, port),
                    Claim::Path { .. } | Claim::Name { .. } => continue,
                };
                tried.doing(|| format!("source {}: cannot listen on {host}:{port}", source.name))?;
            }
        }
        Ok(())
    }

    /// For each of the plan's channels, the open one that can become it.
    fn kept_channels(&self, plan: &Plan) -> Vec<Option<u64>> {
        let by_name = grouped(self.channels.iter().map(|open| (&open.planned.name, open)));
        let kept =
            |wanted: &PlannedChannel| Some(by_name.get(&wanted.name)?.iter().find(|it| it.can_become(wanted))?.id);
        plan.channels.iter().map(kept).collect()
    }

    /// Leaves out the channels that are not open.
    fn feeders(&self, plan: &Plan, source: &PlannedSource, id: impl Fn(usize) -> Option<u64>) -> Vec<Feeder> {
        let fed = source.required.iter().chain(&source.optional);
        fed.filter_map(|&at| Some(self.channel(id(at)?).feeder(&plan.channels[at]))).collect()
    }

    async fn start_chain(&self, source: &PlannedSource, context: &Context) -> Result<Chain> {
        let (planned, context, will_run) = (source.interceptors.clone(), context.clone(), self.runs_sources);
        let start = move || {
            let chain = Chain::start(&planned, &context)?;
            will_run.then(|| chain.initialize()).transpose().map(|_| chain)
        };
        if source.interceptors.is_empty() {
            Ok(Chain::default())
        } else {
            self.site.env.blocking(move |_| start()).await
        }
    }

    /// A shared channel decides when it begins whether this agent is one of its readers.
    fn check_readers(&self, id: u64, has_sinks: bool) -> Result<()> {
        let open = self.channel(id);
        if open.planned.settings.is_shared() && has_sinks == open.sinks.is_empty() {
            return Err(Error::retry("it takes a restart to give it its first sink, or to take its last away"));
        }
        Ok(())
    }

    pub(super) async fn open_channel(
        &mut self,
        planned: &PlannedChannel,
        seal: Seal,
        folders: &mut Folders,
    ) -> Result<u64> {
        let context = self.site.context(Role::Channel, &planned.name);
        if let Some(holder) = folders.holder(planned, &context).await {
            return Err(Error::retry(format_args!(
                "this change needs a folder that the running {holder} is using; restart the agent to apply it"
            )));
        }
        self.channels_opened += 1;
        let (id, stop) = (self.channels_opened, self.site.stopping.child_token());
        self.channels.push(OpenChannel::open(id, planned, context, seal, stop).await?);
        folders.add(self.channel(id));
        Ok(id)
    }

    async fn wire(
        &self,
        source: &mut PreparedSource,
        feed: Option<&Feed>,
        (plan, planned): (&Plan, &PlannedSource),
        (ids, channels): (&[u64], &[Inflow]),
        chain: Chain,
    ) -> Result<()> {
        let (context, controls) = (&source.context, &self.site.controls);
        let mut letterbox = feed.and_then(|feed| Some(feed.letterbox.as_ref()?.letterbox.clone()));
        let folder = dead_letters::own_folder(&context.state_dir);
        // Letters outlast the interceptor that rejected them.
        let has_letters = !context.env.blocking(move |disk| LetterFile::list(disk, &folder)).await?.is_empty();
        if letterbox.is_none() && (has_letters || !chain.is_empty() || planned.settings.may_reject()) {
            let seal = feed.map_or(&source.seal, |feed| &feed.seal).clone();
            let opened = Letterbox::open(context, seal, super::letter_capacity(plan, planned)).await?;
            letterbox = Some(source.letterbox.insert(opened).0.clone());
        }
        let (own, is_secret) = ((context, &self.site.stopping, controls.of(&context.stats)), source.seal.is_secret());
        let intake = SourceIntake::start((plan, planned), channels, own, chain.clone(), letterbox, is_secret).await;
        source.wiring = Some(Wiring::new(intake, chain, self.feeders(plan, planned, |at| Some(ids[at]))));
        Ok(())
    }
}
