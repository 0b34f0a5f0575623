//! MongoDB as a store. All that is read and written between two commits is one transaction, so a document that someone
//! else changes meanwhile makes it start again.

use foldhash::HashMap;
use indexmap::IndexMap;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Document, doc};
use mongodb::error::{
    ErrorKind, TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT, WriteFailure,
};
use mongodb::options::{ClientOptions, ConnectionString, ReadConcern, ReturnDocument, WriteConcern};
use mongodb::sync::{Client, ClientSession, Collection};
use trail::{Error, Result, disk};

use super::documents::{ID, document, row};
use crate::keyed::{Name, Row, Store, Write, fenced, size_of};

/// Of the documents in one command, unless it has only one.
const COMMAND_BYTES: usize = 8 << 20;
const NAMESPACE_NOT_FOUND: i32 = 26;
const TRANSACTION_TOO_LARGE: i32 = 388;
/// The server is not, or no longer, the primary; is shutting down; or has ended the operation.
const PASSING: [i32; 16] = [6, 7, 50, 64, 89, 91, 112, 189, 251, 262, 365, 9001, 10107, 11600, 11602, 13435];

type Outcome<T> = mongodb::error::Result<T>;

pub struct Mongo {
    server: ConnectionString,
    description: String,
    progress: Name,
    link: Option<Link>,
    /// With what proves that this instance is its latest.
    owner: Option<(String, String)>,
}

struct Link {
    client: Client,
    session: ClientSession,
    is_in_transaction: bool,
    /// Whether each collection has a unique index beside that of its ids.
    has_unique_index: HashMap<Name, bool>,
}

impl Link {
    fn open(server: &ConnectionString) -> Outcome<Option<Self>> {
        let mut options = ClientOptions::parse(server.clone()).run()?;
        (options.write_concern, options.read_concern) =
            (Some(WriteConcern::majority()), Some(ReadConcern::local()));
        let client = Client::with_options(options)?;
        let hello = client.database("admin").run_command(doc! {"hello": 1}).run()?;
        let has_transactions =
            hello.contains_key("setName") || hello.get_str("msg").is_ok_and(|kind| kind == "isdbgrid");
        let session = client.start_session().run()?;
        Ok(has_transactions.then(|| Self {
            client,
            session,
            is_in_transaction: false,
            has_unique_index: HashMap::default(),
        }))
    }

    fn collection(&self, name: &Name) -> Collection<Document> {
        self.client.database(&name.namespace).collection(&name.table)
    }

    fn transaction(&mut self) -> Outcome<&mut ClientSession> {
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            self.session.start_transaction().run()?;
        }
        Ok(&mut self.session)
    }

    fn end_transaction(&mut self) -> Outcome<()> {
        if std::mem::take(&mut self.is_in_transaction) {
            self.session.abort_transaction().run()
        } else {
            Ok(())
        }
    }

    fn find(&mut self, table: &Name, filter: Document, limit: usize) -> Outcome<Vec<Document>> {
        let (collection, session) = (self.collection(table), self.transaction()?);
        let found = collection
            .find(doc! {ID: filter})
            .sort(doc! {ID: 1})
            .limit(limit as i64)
            .batch_size(limit as u32);
        found.session(&mut *session).run()?.iter(session).collect()
    }

    fn has_unique_index(&mut self, table: &Name) -> Outcome<bool> {
        if !self.has_unique_index.contains_key(table) {
            let indexes = match self.collection(table).list_indexes().run() {
                Err(error) if code_of(&error) == Some(NAMESPACE_NOT_FOUND) => Vec::new(),
                listed => listed?.collect::<Outcome<_>>()?,
            };
            let is_unique = indexes
                .into_iter()
                .any(|index| index.options.and_then(|options| options.unique) == Some(true));
            self.has_unique_index.insert(table.clone(), is_unique);
        }
        Ok(self.has_unique_index[table])
    }

    /// The inner error is the first refusal of a replacement, as the server words it.
    fn write(&mut self, table: &Name, writes: &[&Write]) -> Outcome<Result<(), String>> {
        // Two rows may have swapped a unique value, which no order of replacements allows.
        let is_replaced = |write: &Write| write.old.is_some() && write.new.is_some();
        let lifts =
            writes.iter().filter(|write| is_replaced(write)).count() > 1 && self.has_unique_index(table)?;
        let (replaced, others): (Vec<&Write>, Vec<_>) =
            writes.iter().partition(|write| is_replaced(write) && !lifts);
        let (collection, database) = (self.collection(table), self.client.database(&table.namespace));
        let session = self.transaction()?;
        let gone: Vec<_> =
            others.iter().filter(|write| write.old.is_some()).map(|write| &write.key).collect();
        if !gone.is_empty() {
            collection.delete_many(doc! {ID: {"$in": gone}}).session(&mut *session).run()?;
        }
        let mut bytes = 0;
        let fits = |one: &&Write, next: &&Write| {
            let [one, next] = [one, next].map(|write| write.new.as_ref().map_or(0, size_of));
            bytes = if bytes + one + next <= COMMAND_BYTES { bytes + one } else { 0 };
            bytes > 0
        };
        for chunk in replaced.chunk_by(fits) {
            let update = |write: &&Write| doc! {"q": {ID: &write.key}, "u": write.new.as_ref().map(|fields| document(&write.key, fields))};
            let command =
                doc! {"update": &table.table, "updates": chunk.iter().map(update).collect::<Vec<_>>()};
            let answer = database.run_command(command).session(&mut *session).run()?;
            if let Some(refusal) =
                answer.get_array("writeErrors").ok().and_then(|all| all.first()?.as_document())
            {
                return Ok(Err(refusal.get_str("errmsg").unwrap_or("no explanation").to_owned()));
            }
        }
        let new: Vec<_> =
            others.iter().filter_map(|write| Some(document(&write.key, write.new.as_ref()?))).collect();
        if !new.is_empty() {
            collection.insert_many(new).session(session).run()?;
        }
        Ok(Ok(()))
    }
}

fn code_of(error: &mongodb::error::Error) -> Option<i32> {
    if let ErrorKind::Command(command) = &*error.kind { Some(command.code) } else { None }
}

impl Mongo {
    pub fn new(server: ConnectionString, description: String, database: &str) -> Self {
        let progress = Name { namespace: database.to_owned(), table: "progress".to_owned() };
        Self { server, description, progress, link: None, owner: None }
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut Link) -> Outcome<T>) -> Result<T> {
        let link = match &mut self.link {
            Some(link) => link,
            none => none.insert(Link::open(&self.server).map_err(|cause| failure(&self.description, &cause))?.ok_or_else(|| {
                Error::service(format!("{} is no replica set, so it has no transactions, and a crash could leave wrong rows", self.description))
                    .hint("Start it with --replSet NAME, and run rs.initiate(). One member is enough.")
            })?),
        };
        call(link).map_err(|cause| failure(&self.description, &cause))
    }
}

fn failure(server: &str, error: &mongodb::error::Error) -> Error {
    let is_passing = [TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT]
        .iter()
        .any(|label| error.contains_label(label))
        || code_of(error).is_some_and(|code| PASSING.contains(&code));
    // The error's own text has the server's whole answer in hexadecimal.
    let cause = &error.kind;
    match &**cause {
        ErrorKind::Command(command) if command.code == TRANSACTION_TOO_LARGE => {
            Error::data(format!("{server} has too small a cache for this transaction"))
                .hint("Set MAXTRANSOPS, or give it more memory.")
        }
        ErrorKind::InsertMany(many)
            if !is_passing && let Some(refusal) = many.write_errors.iter().flatten().next() =>
        {
            refused(server, &refusal.message)
        }
        ErrorKind::Write(WriteFailure::WriteError(refusal)) if !is_passing => {
            refused(server, &refusal.message)
        }
        ErrorKind::Io(_)
        | ErrorKind::ServerSelection { .. }
        | ErrorKind::ConnectionPoolCleared { .. }
        | ErrorKind::DnsResolve { .. }
        | ErrorKind::Write(WriteFailure::WriteConcernError(_)) => {
            Error::unreachable(format!("cannot reach {server}: {cause}"))
        }
        _ if is_passing => Error::unreachable(format!("{server} has broken off: {cause}")),
        _ => Error::service(format!("{server} refuses: {cause}"))
            .hint("Check the login. It needs readWrite on each schema's database, and on progressDatabase."),
    }
}

fn refused(server: &str, said: &str) -> Error {
    Error::quoting(said, |said| format!("{server} refuses a document: {said}")).hint(match said.contains("different case") {
        true => "Give the schema another name with TARGET.",
        false => "Drop the collection's unique index or validator, which a transaction may break halfway, and start again.",
    })
}

fn record_in(progress: Option<Document>) -> Option<Vec<u8>> {
    progress?.get_binary_generic("record").ok().cloned()
}

impl Store for Mongo {
    fn peek(&mut self, owner: &str) -> Result<Option<Vec<u8>>> {
        let progress = self.progress.clone();
        self.call(|link| link.collection(&progress).find_one(doc! {ID: owner}).run()).map(record_in)
    }

    fn take_over(&mut self, owner: Option<&str>) -> Result<Option<Vec<u8>>> {
        self.call(|_| Ok(()))?;
        let Some(owner) = owner else {
            tracing::info!("delivery to MongoDB keeps no position in a SPECIALRUN");
            return Ok(None);
        };
        let (progress, token) = (self.progress.clone(), hex::encode(disk::os().random_id()?));
        let found = self.call(|link| {
            let progress = link.collection(&progress);
            // The transaction of an instance that was killed would keep its locks for a minute.
            if let Some(session) =
                progress.find_one(doc! {ID: owner}).run()?.and_then(|mut old| old.remove("session"))
            {
                link.client.database("admin").run_command(doc! {"killSessions": [session]}).run()?;
            }
            let claim = doc! {"$set": {"token": &token, "session": link.session.id()}};
            progress
                .find_one_and_update(doc! {ID: owner}, claim)
                .upsert(true)
                .return_document(ReturnDocument::After)
                .run()
        })?;
        tracing::info!("delivery to MongoDB is exactly once (document {owner} in {progress})");
        self.owner = Some((owner.to_owned(), token));
        Ok(record_in(found))
    }

    fn read(&mut self, table: &Name, keys: &[&str]) -> Result<Vec<Row>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.call(|link| link.find(table, doc! {"$in": keys}, keys.len()))?.into_iter().map(row).collect()
    }

    fn scan(&mut self, table: &Name, after: Option<&str>, limit: usize) -> Result<Vec<Row>> {
        let range = after.map_or_else(|| doc! {"$gte": ""}, |key| doc! {"$gt": key});
        self.call(|link| link.find(table, range, limit))?.into_iter().map(row).collect()
    }

    fn commit(&mut self, writes: &[Write], record: &[u8], pos: &str) -> Result<()> {
        if let Some((owner, token)) = self.owner.clone() {
            let (progress, record) =
                (self.progress.clone(), Binary { subtype: BinarySubtype::Generic, bytes: record.to_vec() });
            let stored = self.call(|link| {
                let progress = link.collection(&progress);
                let update = progress.update_one(
                    doc! {ID: owner, "token": token},
                    doc! {"$set": {"pos": pos, "record": record}},
                );
                update.session(link.transaction()?).run()
            })?;
            if stored.matched_count == 0 {
                return Err(fenced(&self.description));
            }
        }
        let mut by_table = IndexMap::<_, Vec<_>>::new();
        writes.iter().for_each(|write| by_table.entry(&write.table).or_default().push(write));
        for (table, writes) in by_table {
            self.call(|link| link.write(table, &writes))?
                .map_err(|said| refused(&self.description, &said))?;
        }
        self.call(|link| {
            if std::mem::take(&mut link.is_in_transaction) {
                link.session.commit_transaction().run()
            } else {
                Ok(())
            }
        })
    }

    fn rest(&mut self) -> Result<()> {
        self.call(Link::end_transaction)
    }

    fn rename(&mut self, from: &Name, to: &Name) -> Result<bool> {
        self.call(|link| {
            link.end_transaction()?;
            link.has_unique_index.clear();
            // Its user may have made the new one ahead, with indexes of its own.
            let names = link.client.database(&to.namespace).list_collection_names().filter(doc! {"name": &to.table}).run()?;
            if from.namespace != to.namespace || !names.is_empty() {
                return Ok(false);
            }
            match link.client.database("admin").run_command(doc! {"renameCollection": from.to_string(), "to": to.to_string(), "writeConcern": {"w": "majority"}}).run() {
                Err(error) if code_of(&error) == Some(NAMESPACE_NOT_FOUND) => Ok(true),
                renamed => renamed.map(|_| true),
            }
        })
    }
}
