gyre_tests(data gyre_data ZLIB::ZLIB)
