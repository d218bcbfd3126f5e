//! The same routes in both frameworks, with a handler that each test can script.

use std::{
    collections::{BTreeMap, VecDeque},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use hookward::{
    Delivery, Receiver,
    inbox::{Inbox, Worker},
};
use hookward_sqlx::SqliteStore;
use hookward_tests::{client::Client, eventually, logs};
use serde_json::Value;
use tokio::{sync::Semaphore, task::JoinHandle};

type Fields = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy)]
pub struct Stack {
    actix: bool,
    http2: bool,
}

/// Makes a test of `$case` for each stack.
#[macro_export]
macro_rules! on_every_stack {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            $crate::on_every_stack!(@one $case, axum_http1, false, false);
            $crate::on_every_stack!(@one $case, axum_http2, false, true);
            $crate::on_every_stack!(@one $case, actix_http1, true, false);
            $crate::on_every_stack!(@one $case, actix_http2, true, true);
        }
    )*};
    (@one $case:ident, $name:ident, $actix:expr, $http2:expr) => {
        #[tokio::test]
        async fn $name() {
            let case = super::$case($crate::stack::Stack::new($actix, $http2));
            tokio::time::timeout(std::time::Duration::from_secs(60), case).await.expect("the case hung");
        }
    };
}

/// What the handler does on one call. With nothing scripted, it answers 200.
#[derive(Clone, Copy)]
pub enum Step {
    Answer(u16),
    Panic,
    WaitThen(u16),
}

pub struct Handler {
    script: Mutex<VecDeque<Step>>,
    /// What to do every time for these bodies, in place of the script.
    pub always: Mutex<BTreeMap<Bytes, Step>>,
    started: Mutex<Vec<Delivery>>,
    finished: Mutex<usize>,
    gate: Semaphore,
    /// What actix-web's own threads have logged.
    log: Mutex<String>,
}

impl Handler {
    async fn run(&self, delivery: Delivery) -> u16 {
        let always = self.always.lock().unwrap().get(delivery.body()).copied();
        self.started.lock().unwrap().push(delivery);
        let step = always.or_else(|| self.script.lock().unwrap().pop_front());
        let status = match step.unwrap_or(Step::Answer(200)) {
            Step::Answer(status) => status,
            Step::Panic => std::panic::resume_unwind(Box::new("a bug")),
            Step::WaitThen(status) => {
                self.gate.acquire().await.unwrap().forget();
                status
            }
        };
        *self.finished.lock().unwrap() += 1;
        status
    }

    pub fn started(&self) -> Vec<Delivery> {
        self.started.lock().unwrap().clone()
    }

    pub async fn until_started(&self, count: usize) {
        eventually("the handler starts", async || self.started().len() == count).await;
    }

    pub fn finished(&self) -> usize {
        *self.finished.lock().unwrap()
    }

    pub fn let_one_go(&self) {
        self.gate.add_permits(1);
    }
}

pub struct Server {
    pub client: Client,
    pub handler: Arc<Handler>,
    pub receiver: Receiver,
    pub store: SqliteStore,
    /// Dropping it, or taking it, shuts the server down as the templates do.
    pub running: Option<(tokio::sync::oneshot::Sender<()>, JoinHandle<()>)>,
    _folder: tempfile::TempDir,
}

impl Server {
    /// What was logged since the last call. The first call starts the capture.
    pub fn take_log(&self) -> String {
        logs::take() + &std::mem::take(&mut *self.handler.log.lock().unwrap())
    }
}

/// The next `count` deliveries that a worker gets from the inbox that the routes store in.
pub async fn from_inbox(store: &SqliteStore, count: usize) -> Vec<Delivery> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let worker = Worker::new(Inbox::new(store.clone(), "test"), {
        let seen = seen.clone();
        move |delivery: Delivery| {
            seen.lock().unwrap().push(delivery);
            async { Ok(()) }
        }
    });
    let all_seen = eventually("the worker has all", async || seen.lock().unwrap().len() == count);
    worker.run_until(all_seen).await.unwrap();
    std::mem::take(&mut *seen.lock().unwrap())
}

impl Stack {
    pub fn new(actix: bool, http2: bool) -> Self {
        Self { actix, http2 }
    }

    pub async fn serve(self, builder: hookward::ReceiverBuilder, script: &[Step]) -> Server {
        let receiver = builder.build().unwrap();
        let script = Mutex::new(script.iter().copied().collect());
        let handler = Arc::new(Handler {
            script,
            always: Mutex::default(),
            started: Mutex::default(),
            finished: Mutex::default(),
            gate: Semaphore::new(0),
            log: Mutex::default(),
        });
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(folder.path().join("inbox.db")).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = Client { http2: self.http2, ..Client::new(listener.local_addr().unwrap()) };

        let (stop, stopped) = tokio::sync::oneshot::channel();
        let routes = Routes {
            receiver: receiver.clone(),
            handler: handler.clone(),
            inbox: Inbox::new(store.clone(), "test"),
        };
        let shutdown = {
            let receiver = receiver.clone();
            async move {
                let _ = stopped.await;
                receiver.shutdown().await;
            }
        };
        let task = if self.actix {
            routes.serve_actix(listener, shutdown)
        } else {
            routes.serve_axum(listener, shutdown)
        };
        Server { client, handler, receiver, store, running: Some((stop, task)), _folder: folder }
    }
}

#[derive(Clone)]
struct Routes {
    receiver: Receiver,
    handler: Arc<Handler>,
    inbox: Inbox<SqliteStore>,
}

impl Routes {
    fn serve_axum(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        use axum::{
            Form, Json, Router,
            extract::State,
            http::StatusCode,
            routing::{any, any_service, post},
        };
        use hookward_axum::{WebhookEvent, WebhookLayer, store_in};

        async fn scripted(
            State(handler): State<Arc<Handler>>,
            webhook: WebhookEvent<Delivery>,
        ) -> StatusCode {
            handler.run(webhook.delivery).await.try_into().unwrap()
        }
        let app = Router::new()
            .route("/", post(scripted))
            .route("/hook", any(scripted))
            .route("/tenants/{name}", post(scripted))
            .route(
                "/typed",
                post(async |webhook: WebhookEvent| webhook.event.event_type().to_owned()),
            )
            .route("/bytes", post(async |_: WebhookEvent<Delivery>, body: Bytes| body))
            .route("/json", post(async |json: Json<Value>| json))
            .route("/form", post(async |Form(form): Form<Fields>| Json(form)))
            .route_layer(WebhookLayer::new(self.receiver.clone()))
            .route("/unguarded", post(scripted))
            .route("/inbox", any_service(store_in(self.receiver, self.inbox)))
            .with_state(self.handler);
        listener.set_nonblocking(true).unwrap();
        tokio::spawn(hookward_axum::serve(listener.try_into().unwrap(), app, shutdown))
    }

    fn serve_actix(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        use actix_web::{App, HttpResponse, HttpServer, dev::Service, web};
        use hookward_actix::{Webhook, WebhookEvent, store_in};

        async fn scripted(
            handler: web::Data<Handler>,
            webhook: WebhookEvent<Delivery>,
        ) -> HttpResponse {
            HttpResponse::new(handler.run(webhook.delivery).await.try_into().unwrap())
        }
        let app = move || {
            let guarded = web::scope("")
                .wrap(Webhook::new(self.receiver.clone()))
                .route("/", web::post().to(scripted))
                .route("/hook", web::post().to(scripted))
                .route("/tenants/{name}", web::post().to(scripted))
                .route(
                    "/typed",
                    web::post()
                        .to(async |webhook: WebhookEvent| webhook.event.event_type().to_owned()),
                )
                .route(
                    "/bytes",
                    web::post().to(async |_: WebhookEvent<Delivery>, body: Bytes| body),
                )
                .route("/json", web::post().to(async |json: web::Json<Value>| json))
                .route("/form", web::post().to(async |form: web::Form<Fields>| web::Json(form.0)));
            let handler = self.handler.clone();
            App::new()
                .wrap_fn(move |request, service| {
                    let (answering, handler) = (service.call(request), handler.clone());
                    async move {
                        let answer = answering.await;
                        handler.log.lock().unwrap().push_str(&logs::take());
                        answer
                    }
                })
                .app_data(web::Data::from(self.handler.clone()))
                .route("/unguarded", web::post().to(scripted))
                .route("/inbox", store_in(self.receiver.clone(), self.inbox.clone()))
                .service(guarded)
        };
        let server = HttpServer::new(app)
            .workers(2)
            .shutdown_signal(shutdown)
            .listen(listener)
            .unwrap()
            .run();
        tokio::spawn(async { server.await.unwrap() })
    }
}
