import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/**
 * Iceberg's own REST catalog, with its warehouse on S3. Arguments: a folder, a port, the endpoint and a secret.
 *
 * <p>Like hosted catalogs it wants a prefix and a login: the secret as a token, or as that of an OAuth2 client.
 * A client's token ends after a few requests.
 */
public class IcebergCatalog extends HttpServlet {
    static final String PREFIX = "main";
    static final int REQUESTS_A_TOKEN = 20;

    final Map<String, AtomicInteger> tokens = new ConcurrentHashMap<>();
    final HttpServlet catalog;
    final String secret;

    IcebergCatalog(HttpServlet catalog, String secret) {
        this.catalog = catalog;
        this.secret = secret;
    }

    public static void main(String[] arguments) throws Exception {
        var catalog = CatalogUtil.loadCatalog("org.apache.iceberg.jdbc.JdbcCatalog", "rest", Map.of(
            "uri", "jdbc:sqlite:" + arguments[0] + "/catalog.db", "clients", "1", "warehouse", "s3://lake/rest",
            "io-impl", "org.apache.iceberg.aws.s3.S3FileIO", "s3.endpoint", arguments[2], "s3.path-style-access", "true",
            "s3.access-key-id", "test-key", "s3.secret-access-key", arguments[3], "client.region", "us-east-1",
            "unique-table-location", "true"), new Configuration());
        var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[1])));
        var context = new ServletContextHandler();
        var servlet = new IcebergCatalog(new RESTCatalogServlet(new RESTCatalogAdapter(catalog)), arguments[3]);
        context.addServlet(new ServletHolder(servlet), "/*");
        server.setHandler(context);
        server.start();
        System.out.println("The catalog listens");
    }

    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response) throws ServletException, IOException {
        String path = request.getRequestURI();
        String token = String.valueOf(request.getHeader("Authorization")).replace("Bearer ", "");
        if (path.equals("/v1/oauth/tokens")) {
            logIn(request, response);
        } else if (!token.equals(secret) && tokens.getOrDefault(token, new AtomicInteger()).getAndDecrement() <= 0) {
            answer(response, 401, "{'error': {'code': 401, 'type': 'NotAuthorizedException', 'message': '" + token + " is wrong'}}");
        } else if (path.equals("/v1/config")) {
            answer(response, 200, "{'defaults': {}, 'overrides': {'prefix': '" + PREFIX + "'}}");
        } else if (!path.startsWith("/v1/" + PREFIX + "/")) {
            answer(response, 400, "{'error': {'code': 400, 'type': 'BadRequestException', 'message': 'no prefix'}}");
        } else {
            catalog.service(new HttpServletRequestWrapper(request) {
                @Override
                public String getRequestURI() {
                    return path.replaceFirst("/" + PREFIX, "");
                }
            }, response);
        }
    }

    void logIn(HttpServletRequest request, HttpServletResponse response) throws IOException {
        if (!"client_credentials".equals(request.getParameter("grant_type")) || !secret.equals(request.getParameter("client_secret"))) {
            answer(response, 401, "{'error': 'invalid_client', 'error_description': '" + request.getParameter("client_secret") + "'}");
            return;
        }
        String token = UUID.randomUUID().toString();
        tokens.put(token, new AtomicInteger(REQUESTS_A_TOKEN));
        answer(response, 200, "{'access_token': '" + token + "', 'token_type': 'bearer', 'expires_in': 3600}");
    }

    static void answer(HttpServletResponse response, int status, String json) throws IOException {
        response.setStatus(status);
        response.setContentType("application/json");
        response.getWriter().write(json.replace('\'', '"'));
    }
}
