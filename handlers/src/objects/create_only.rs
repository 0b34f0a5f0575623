//! Keeps an upload in parts from overwriting. `object_store` has that condition only for a single request.

use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, HeaderValue};

/// It adds `If-None-Match: *` to the request that ends such an upload. S3 obeys that unsigned.
#[derive(Debug)]
pub struct CreateOnly;

#[derive(Debug)]
struct Client(HttpClient);

impl HttpConnector for CreateOnly {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        ReqwestConnector::default().connect(options).map(|client| HttpClient::new(Client(client)))
    }
}

#[async_trait::async_trait]
impl HttpService for Client {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() == "POST"
            && request.uri().query().is_some_and(|query| query.starts_with("uploadId="))
        {
            request.headers_mut().insert("If-None-Match", HeaderValue::from_static("*"));
        }
        self.0.execute(request).await
    }
}
