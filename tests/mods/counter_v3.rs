mod counter;

modhost_sdk::export!(counter::Counter<3>);
