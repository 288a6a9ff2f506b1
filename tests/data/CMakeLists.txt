gyre_tests(data gyre_data gyre_numpy ZLIB::ZLIB)
