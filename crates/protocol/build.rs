//! Generates the gRPC service of `src/control.rs`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "grpc")]
    {
        use tonic_build::manual::{Builder, Method, Service};

        let method = |name, route, input, output| {
            Method::builder()
                .name(name)
                .route_name(route)
                .input_type(format!("crate::control::{input}"))
                .output_type(format!("crate::control::{output}"))
                .codec_path("crate::control::codec::MessagePack")
        };
        let join = method("join", "Join", "JoinRequest", "Joined");
        let session = method("session", "Session", "FromAgent", "ToAgent").client_streaming().server_streaming();
        let service = Service::builder().package("oclave").name("Control").method(join.build()).method(session.build());
        Builder::new().compile(&[service.build()]);
    }
}
