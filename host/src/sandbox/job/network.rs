use wasmtime::Result;

use super::wit::{network, types};
use crate::event::{Answer, Draft, Refusal};
use crate::sandbox::convert;
use crate::sandbox::guest::Guest;
use crate::sandbox::imports::Refusable;

async fn answered(sent: impl Future<Output = Result<Option<Answer>, Refusal>>) -> Refusable<Option<types::Answer>> {
    Ok(sent.await.map(|answer| answer.map(convert::answer_for_mod)).map_err(convert::refusal_for_mod))
}

impl network::Host for Guest {
    async fn send(&mut self, event: types::Draft) -> Refusable<Option<types::Answer>> {
        let link = &self.job().link;
        answered(async {
            let (draft, shown) = convert::draft(event)?;
            link.send(draft, shown).await
        })
        .await
    }

    async fn report(&mut self, event_name: String, payload: String, save: bool) -> Refusable<Option<types::Answer>> {
        let link = &self.job().link;
        answered(async {
            link.report(Draft { unsaved: !save, ..Draft::new(&event_name, convert::object("payload", payload)?) }).await
        })
        .await
    }

    async fn send_as_agent(&mut self, event: types::Draft) -> Refusable<Option<types::Answer>> {
        let link = &self.job().link;
        answered(async { link.send_as_agent(convert::draft(event)?.0).await }).await
    }

    async fn tools(&mut self) -> Result<Vec<network::Tool>> {
        let lineup = self.job().link.lineup();
        let tools = lineup.tools().map(|(owner, tool)| network::Tool {
            mod_name: owner.to_string(),
            name: tool.name.clone(),
            description: tool.description.clone(),
            input: tool.input.to_string(),
        });
        Ok(tools.collect())
    }

    async fn call_tool(&mut self, name: String, input: String) -> Refusable<Option<types::Answer>> {
        let link = &self.job().link;
        answered(async { link.call_tool(name, convert::object("input", input)?).await }).await
    }

    async fn represent(&mut self, user: String, group: String) -> Refusable<String> {
        Ok(self.job().link.represent(&user, &group).await.map(Into::into).map_err(convert::refusal_for_mod))
    }
}
