use tokio::sync::watch;

/// Where long work says how far it has come. By default nobody listens.
#[derive(Clone, Default)]
pub struct Progress(watch::Sender<String>);

impl Progress {
    pub fn report(&self, step: impl Into<String>) {
        self.0.send_replace(step.into());
    }

    pub fn watch(&self) -> watch::Receiver<String> {
        self.0.subscribe()
    }
}
