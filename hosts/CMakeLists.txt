# Programs that use abi/ and nothing else of the plugin.
kd_add_subdirectories()
