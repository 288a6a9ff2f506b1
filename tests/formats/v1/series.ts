@problemName made_up
@classLabel true low high
@data
1,?,3:low
5,6,4:high
0,2,1:low
7,5,?:high
